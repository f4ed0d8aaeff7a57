// Waits until a time of day follow the clock when it is set.
#pragma once

#include "netpoll/file.h"

// A timerfd that becomes readable when the clock is set. NULL if it cannot be opened.
struct file *sleep_clock_file(void);
void sleep_clock_stepped(void);
void sleep_reset(void); // after fork
