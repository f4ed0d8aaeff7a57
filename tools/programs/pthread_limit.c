// Starts threads until the first error, or COUNT.
#include "tools/programs/probe.h"

int main(int argc, char **argv) {
    long count = probe_begin(argc, argv);
    const char *stop = NULL;
    double begin = probe_now();
    double started = (double)probe_start_blocked(count, &stop);
    probe_report("threads started", "count", started);
    probe_report_text("stopped by", stop);
    probe_report("time per thread", "seconds", (probe_now() - begin) / started);
    return 0;
}
