// Copies the gdb script from stdin to stdout, and fills in its tables from sched/inspect.h. The script then
// needs no debug information, and no offset is written twice.
#include "tools/inspect/names.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

static const char marker[] = "# The build fills the tables here.\n";

#define FIELD(record, field)                                                                                 \
    printf("FIELDS['" #record "." #field "'] = (%zu, %zu)\n", offsetof(struct weft_##record, field),         \
           sizeof(__typeof__(((struct weft_##record *)0)->field)))
#define NAMES(table) print_names(#table, table, sizeof(table) / sizeof *(table))

static void print_constant(const char *name, unsigned long value) {
    printf("CONSTANTS['%s'] = %lu\n", name, value);
}

static void print_names(const char *table, const char *const names[], size_t count) {
    printf("NAMES['%s'] = [", table);
    for (size_t i = 0; i < count; i++)
        printf("'%s', ", names[i]);
    puts("]");
}

static void print_fields(void) {
    FIELD(root, magic);
    FIELD(root, layout);
    FIELD(root, status);
    FIELD(root, why);
    FIELD(root, g_size);
    FIELD(root, g_count);
    FIELD(root, g_chunks);
    FIELD(root, main_g);
    FIELD(root, calls);
    FIELD(root, call_size);
    FIELD(m, in_runtime);
    FIELD(g, m);
    FIELD(g, awaited);
    FIELD(g, id);
    FIELD(g, state);
    FIELD(g, reason);
    FIELD(g, call);
    FIELD(g, name);
    // What a backtrace needs: the registers that survive a call.
    FIELD(g, regs.rip);
    FIELD(g, regs.rsp);
    FIELD(g, regs.rbp);
    FIELD(g, regs.rbx);
    FIELD(g, regs.r12);
    FIELD(g, regs.r13);
    FIELD(g, regs.r14);
    FIELD(g, regs.r15);
}

static void print_tables(void) {
    print_fields();
    print_constant("magic", WEFT_MAGIC);
    print_constant("layout", WEFT_LAYOUT);
    print_constant("chunk", WEFT_CHUNK_GS);
    print_constant("calls", WEFT_CALLS);
    print_constant("call_name", WEFT_CALL_NAME_SIZE);
    print_constant("root", sizeof(struct weft_root));
    print_constant("g", sizeof(struct weft_g));
    print_constant("m", sizeof(struct weft_m));
    NAMES(status_names);
    NAMES(state_names);
    NAMES(reason_names);
}

int main(void) {
    char line[256];
    while (fgets(line, sizeof line, stdin)) {
        if (strcmp(line, marker) == 0)
            print_tables();
        else
            fputs(line, stdout);
    }
    return ferror(stdin) || fflush(stdout) != 0;
}
