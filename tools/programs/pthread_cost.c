// The memory that each of COUNT blocked threads takes, one-time costs included.
#include "tools/programs/probe.h"

enum { KIB = 1024, KERNEL_STACK_KIB = 16 };

struct footprint {
    double address_space, resident, page_tables, kernel_stacks; // in KiB
};

static struct footprint measure(void) {
    return (struct footprint){probe_status("VmSize:"), probe_status("VmRSS:"), probe_status("VmPTE:"),
                              probe_status("Threads:") * KERNEL_STACK_KIB};
}

int main(int argc, char **argv) {
    long count = probe_begin(argc, argv);
    const char *stop = NULL;
    struct footprint before = measure();
    double started = (double)probe_start_blocked(count, &stop);
    struct footprint after = measure();
    double each = KIB / started;
    double resident = (after.resident - before.resident) * each;
    double page_tables = (after.page_tables - before.page_tables) * each;
    double kernel_stack = (after.kernel_stacks - before.kernel_stacks) * each;
    probe_report("threads started", "count", started);
    probe_report("address space per thread", "bytes", (after.address_space - before.address_space) * each);
    probe_report("memory per thread", "bytes", resident + page_tables + kernel_stack);
    probe_report("  resident", "bytes", resident);
    probe_report("  page tables", "bytes", page_tables);
    probe_report("  kernel stack", "bytes", kernel_stack);
    return 0;
}
