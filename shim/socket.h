// Socket calls other than plain transfers.
#pragma once

#include <stdint.h>

// The program is about to send this struct msghdr: any descriptors in it stop being sole.
void socket_note_passed_files(uintptr_t message);
