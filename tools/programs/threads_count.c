// Kernel threads before and after starting COUNT blocked threads.
#include "tools/programs/probe.h"

int main(int argc, char **argv) {
    long count = probe_begin(argc, argv);
    const char *stop = NULL;
    probe_report("kernel threads before", "count", probe_status("Threads:"));
    probe_report("threads started", "count", (double)probe_start_blocked(count, &stop));
    probe_report_text("stopped by", stop);
    probe_report("kernel threads after", "count", probe_status("Threads:"));
    return 0;
}
