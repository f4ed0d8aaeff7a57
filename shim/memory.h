// Calls that change the address space.
#pragma once

// From now on no memory is kept mapped that the program has not asked for.
void memory_stop_caching(void);
