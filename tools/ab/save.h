// Writes a result to the files that the user named. A NULL path asks for no file.
#pragma once

#include "tools/ab/result.h"

// Exits with a message if `path` could not be written. That is better found out before the rounds than after.
void save_check(const char *path);

// Whether `path` is a regular file or none. Those are replaced in one step, so a full disk or a crash leaves
// the earlier version whole. Links, pipes and devices are written in place.
bool save_replaces(const char *path);

// Says why, and returns false, if the file could not be written.
bool save_file(const char *path, void (*write_to)(const struct result *, FILE *),
               const struct result *result);
