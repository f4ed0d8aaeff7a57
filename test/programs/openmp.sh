#!/bin/bash
# OpenMP (libgomp): barriers, reductions and thread-private data on more threads than cores.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
need gcc libc6-dev
cat >sum.c <<'C'
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

static int me;
#pragma omp threadprivate(me)

int main(void) {
    long sum = 0, team = 0, confused = 0;
#pragma omp parallel num_threads(8) reduction(+ : confused)
    {
        me = omp_get_thread_num();
        for (int round = 0; round < 200; round++) {
#pragma omp for reduction(+ : sum) schedule(dynamic, 1000)
            for (int i = 0; i < 100000; i++) sum += i;
            confused += me != omp_get_thread_num();
        }
#pragma omp critical
        team++;
#pragma omp single
        usleep(200000); /* the others wait at the barrier */
    }
    printf("%ld %ld %ld\n", sum, team, confused);
}
C
gcc -O1 -fopenmp sum.c -o sum 2>gcc.log || fail "cannot build the program"

batch ./sum >output
[[ $(<output) == "999990000000 8 0" ]] || fail "wrong result: $(<output)"
CONNECTIONS=0
pass
