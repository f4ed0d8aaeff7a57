// The direct paths of plain mutexes and their condvars.
#pragma once

// At activation. They stay off if another library also stands in front of glibc's.
void direct_start(void);

// Called by the wrappers of dlopen and dlmopen. Each returns the function to go on to.
void *direct_before_dlopen(const char *file, int flags);
void *direct_before_dlmopen(void);
