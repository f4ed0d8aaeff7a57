// What the workloads share. They are plain pthread programs that know nothing of Weft.
#pragma once

#include <pthread.h>
#include <time.h>

#include "test/bench/harness.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { NS_PER_US = 1000, US_PER_MS = 1000, NS_PER_MS = 1000000, NS_PER_SECOND = 1000000000 };

extern const struct workload handover_workloads[], contention_workloads[], timer_workloads[],
    parity_workloads[], crowd_workloads[], connection_workloads[], process_workloads[], standard_workloads[];

pthread_t start_thread(void *(*body)(void *), void *argument);
void join_thread(pthread_t thread);

// Runs `body` on each of `size` new threads, and joins them.
void run_team(int size, void (*body)(int member, long count), long count);

// One member's part of `count` operations split evenly over a team.
long share_of(long count, int member, int size);

// The CLOCK_REALTIME time `ns` from now.
struct timespec deadline_after(long ns);

// Resident memory and page tables of this process, plus kernel stacks and unreclaimable slab. The kernel
// counts those two only for the whole machine, so a difference means something only while it is quiet.
double memory_kb(void);

#ifdef __cplusplus
}
#endif
