// Sets up this process's environment and limits for the commands that it starts.
#pragma once

#include "sched/settings.h"

// Reads Weft's settings. Any bad one gets a line, and the process exits with EXIT_USAGE.
struct settings preload_check_settings(void);

// The library's path, for the caller to free. Exits if LD_PRELOAD cannot hold it.
char *preload_library(void);

// Takes every copy of Weft out of LD_PRELOAD and, unless it is NULL, adds `library`. Other entries stay.
void preload_set(const char *library);

// Sets the soft limit on open files, or exits with the reason.
void preload_set_file_limit(long files);
