// The `workloads` program, made of one table from each file.
#include "test/bench/programs/workloads.h"

int main(int argc, char **argv) {
    static const struct workload *const tables[] = {
        handover_workloads,   standard_workloads, contention_workloads,
        timer_workloads,      parity_workloads,   crowd_workloads,
        connection_workloads, process_workloads,  NULL};
    return harness_main(argc, argv, tables);
}
