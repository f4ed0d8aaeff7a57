// Finds Weft's own files, in the build tree or an installed one. Each function gives an absolute path that
// the caller frees, or exits with a message.
#pragma once

char *locate_library(void);

// One of the plain pthread programs that come with Weft.
char *locate_program(const char *name);
