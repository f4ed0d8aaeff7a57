// What the workloads share: teams of threads, deadlines and the measure of memory.
#include "test/bench/programs/workloads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TEAM = 1000 };

pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    require_zero(pthread_create(&thread, NULL, body, argument), "pthread_create");
    return thread;
}

void join_thread(pthread_t thread) {
    require_zero(pthread_join(thread, NULL), "pthread_join");
}

struct member {
    pthread_t thread;
    void (*body)(int, long);
    int index;
    long count;
};

static void *run_member(void *argument) {
    struct member *member = argument;
    member->body(member->index, member->count);
    return NULL;
}

void run_team(int size, void (*body)(int, long), long count) {
    struct member team[MAX_TEAM];
    require(size <= MAX_TEAM, "the team is too large");
    for (int i = 0; i < size; i++) {
        team[i] = (struct member){.body = body, .index = i, .count = count};
        team[i].thread = start_thread(run_member, &team[i]);
    }
    for (int i = 0; i < size; i++)
        join_thread(team[i].thread);
}

long share_of(long count, int member, int size) {
    return count / size + (member < count % size);
}

struct timespec deadline_after(long ns) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    ns += now.tv_nsec;
    return (struct timespec){now.tv_sec + ns / NS_PER_SECOND, ns % NS_PER_SECOND};
}

static double proc_field(const char *path, const char *key) {
    FILE *file = fopen(path, "r");
    require(file, path);
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    require(found, key);
    fclose(file);
    return strtod(line + strlen(key), NULL);
}

double memory_kb(void) {
    return proc_field("/proc/self/status", "VmRSS:") + proc_field("/proc/self/status", "VmPTE:") +
           proc_field("/proc/meminfo", "KernelStack:") + proc_field("/proc/meminfo", "SUnreclaim:");
}
