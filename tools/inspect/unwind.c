// Unwinds through libunwind's remote accessors, once for each different stack.
//
// Where libunwind reads next depends only on what it has read so far. So its reads of registers and stack
// words are kept as a decision tree, with addresses in the stack made relative to the stack pointer. A
// stack that gives known answers all the way to a leaf has that leaf's backtrace.
#include "tools/inspect/unwind.h"

#include "tools/array.h"
#include "tools/inspect/machine.h"

#include <dwarf.h>
#include <libunwind.h>

// Exported, and used by every remote unwinder, but not in the header.
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                                       void *);

enum { MAX_FRAMES = 1024, CACHED_PAGES = 256 };
static const uint64_t RELATIVE = 1UL << 63; // marks an answer that is a distance up the stack

struct decision {
    const struct decision *parent;
    uint64_t answer; // to the parent's question
    enum { UNKNOWN, ASK_REGISTER, ASK_STACK, LEAF } kind;
    uint64_t question; // a register's number, or a distance up the stack
    const struct backtrace *backtrace;
};

struct page {
    uint64_t address;
    char bytes[TARGET_PAGE];
};

struct unwinder {
    struct target *target;
    struct objects *objects;
    unw_addr_space_t space;
    struct decision root;
    void *decisions, *backtraces;
    struct stack stack;       // the one being walked
    struct decision *current; // NULL once this walk cannot be remembered
    struct page pages[CACHED_PAGES];
};

static bool read_cached(struct unwinder *unwinder, uint64_t address, uint64_t *word) {
    uint64_t skip = address % TARGET_PAGE, start = address - skip;
    struct page *page = &unwinder->pages[start / TARGET_PAGE % CACHED_PAGES];
    if (start == 0 || skip + sizeof *word > TARGET_PAGE)
        return target_read(unwinder->target, address, word, sizeof *word);
    if (page->address != start)
        page->address = target_read(unwinder->target, start, page->bytes, TARGET_PAGE) ? start : 0;
    memcpy(word, page->bytes + skip, sizeof *word);
    return page->address == start;
}

static bool read_word(struct unwinder *unwinder, uint64_t address, uint64_t *word) {
    const struct transfer *copy = &unwinder->stack.copy;
    uint64_t distance = address - copy->address;
    if (distance >= copy->got || copy->got - distance < sizeof *word)
        return read_cached(unwinder, address, word);
    memcpy(word, (const char *)copy->buffer + distance, sizeof *word);
    return true;
}

// `top` may be a guess that reaches into a library.
static bool is_on_stack(const struct unwinder *unwinder, uint64_t address) {
    const struct stack *stack = &unwinder->stack;
    return address >= stack->copy.address && address < stack->top &&
           !objects_unwind_header(unwinder->objects, address);
}

static int compare_decisions(const void *a, const void *b) {
    const struct decision *left = a, *right = b;
    return left->parent != right->parent ? COMPARE((uintptr_t)left->parent, (uintptr_t)right->parent)
                                         : COMPARE(left->answer, right->answer);
}

static struct decision *follow(struct unwinder *unwinder, const struct decision *parent, uint64_t value) {
    uint64_t answer =
        is_on_stack(unwinder, value) ? RELATIVE | (value - unwinder->stack.copy.address) : value;
    struct decision key = {.parent = parent, .answer = answer};
    return tree_intern(&unwinder->decisions, &key, sizeof key, compare_decisions);
}

static void remember(struct unwinder *unwinder, unsigned kind, uint64_t question, uint64_t value) {
    struct decision *decision = unwinder->current;
    if (decision && decision->kind == UNKNOWN) {
        decision->kind = kind;
        decision->question = question;
    }
    bool consistent = decision && decision->kind == kind && decision->question == question;
    unwinder->current = consistent ? follow(unwinder, decision, value) : NULL;
}

static const struct backtrace *recall(struct unwinder *unwinder) {
    const struct decision *decision = &unwinder->root;
    while (decision->kind == ASK_REGISTER || decision->kind == ASK_STACK) {
        uint64_t value = 0;
        if (decision->kind == ASK_REGISTER)
            value = *machine_register(&unwinder->stack.regs, (int)decision->question);
        else if (!read_word(unwinder, unwinder->stack.copy.address + decision->question, &value))
            return NULL;
        decision = follow(unwinder, decision, value);
    }
    return decision->backtrace;
}

#define UNUSED __attribute__((unused))

static int access_memory(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *context) {
    struct unwinder *unwinder = context;
    bool readable = !write && read_word(unwinder, address, value);
    if (readable && is_on_stack(unwinder, address))
        remember(unwinder, ASK_STACK, address - unwinder->stack.copy.address, *value);
    else if (!readable || !objects_unwind_header(unwinder->objects, address))
        unwinder->current = NULL; // only code and unwind tables are the same for every G
    return readable ? 0 : -UNW_EINVAL;
}

static int access_register(UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                           void *context) {
    struct unwinder *unwinder = context;
    const uint64_t *saved = machine_register(&unwinder->stack.regs, number);
    if (!saved || write)
        return -UNW_EBADREG;
    *value = *saved;
    remember(unwinder, ASK_REGISTER, number, *value);
    return 0;
}

static int find_procedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info, int need_unwind_info,
                          void *context) {
    struct unwinder *unwinder = context;
    struct {
        uint8_t version, frame_encoding, count_encoding, table_encoding;
        int32_t frame;
        uint32_t count;
    } header; // of .eh_frame_hdr, as every linker writes it; a table of two 32-bit numbers an entry follows
    uint64_t address = objects_unwind_header(unwinder->objects, pc);
    if (!address || !target_read(unwinder->target, address, &header, sizeof header) || header.version != 1 ||
        header.count_encoding != DW_EH_PE_udata4 ||
        header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return -UNW_ENOINFO;
    unw_dyn_info_t table = {
        .start_ip = pc,
        .end_ip = pc + 1,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = address, .table_data = address + sizeof header, .table_len = header.count},
    };
    return UNW_OBJ(dwarf_search_unwind_table)(space, pc, &table, info, need_unwind_info, context);
}

static void release_procedure(UNUSED unw_addr_space_t space, UNUSED unw_proc_info_t *info,
                              UNUSED void *context) {}

static int find_dynamic_code(UNUSED unw_addr_space_t space, UNUSED unw_word_t *list, UNUSED void *context) {
    return -UNW_ENOINFO;
}

static int compare_backtraces(const void *a, const void *b) {
    const struct backtrace *left = a, *right = b;
    if (left->count != right->count || left->complete != right->complete)
        return left->count != right->count ? COMPARE(left->count, right->count)
                                           : left->complete - right->complete;
    return memcmp(left->pcs, right->pcs, left->count * sizeof *left->pcs);
}

static struct backtrace walk(struct unwinder *unwinder) {
    struct backtrace backtrace = {.pcs = cli_allocated(calloc(MAX_FRAMES, sizeof *backtrace.pcs))};
    unw_cursor_t cursor;
    int status = unw_init_remote(&cursor, unwinder->space, unwinder) == 0 ? 1 : -1;
    for (bool exact = true; status > 0 && backtrace.count < MAX_FRAMES;) {
        unw_word_t pc = 0;
        if (unw_get_reg(&cursor, UNW_REG_IP, &pc) != 0 || pc == 0)
            break;
        status = unw_step(&cursor);
        bool interrupted =
            unw_is_signal_frame(&cursor) > 0; // the frame just left was the signal's trampoline
        backtrace.pcs[backtrace.count++] = exact || interrupted ? pc : pc - 1;
        exact = interrupted;
        // libunwind also gives up with 0 in code that it knows nothing about.
        backtrace.complete = status == 0 && objects_unwind_header(unwinder->objects, pc);
    }
    backtrace.pcs = cli_allocated(reallocarray(backtrace.pcs, backtrace.count + 1, sizeof *backtrace.pcs));
    return backtrace;
}

const struct backtrace *unwinder_walk(struct unwinder *unwinder, const struct stack *stack) {
    unwinder->stack = *stack;
    machine_leave_stub(unwinder->target, &unwinder->stack.regs);
    const struct backtrace *known = recall(unwinder);
    if (known)
        return known;
    unwinder->current = &unwinder->root;
    struct backtrace fresh = walk(unwinder);
    known = tree_intern(&unwinder->backtraces, &fresh, sizeof fresh, compare_backtraces);
    if (known->pcs != fresh.pcs)
        free(fresh.pcs);
    if (unwinder->current && unwinder->current->kind == UNKNOWN) {
        unwinder->current->kind = LEAF;
        unwinder->current->backtrace = known;
    }
    return known;
}

struct unwinder *unwinder_new(struct target *target, struct objects *objects) {
    unw_accessors_t accessors = {.find_proc_info = find_procedure,
                                 .put_unwind_info = release_procedure,
                                 .get_dyn_info_list_addr = find_dynamic_code,
                                 .access_mem = access_memory,
                                 .access_reg = access_register};
    struct unwinder *unwinder = cli_allocated(calloc(1, sizeof *unwinder));
    unwinder->target = target;
    unwinder->objects = objects;
    unwinder->space = cli_allocated(unw_create_addr_space(&accessors, 0));
    unw_set_caching_policy(unwinder->space, UNW_CACHE_GLOBAL);
    return unwinder;
}

static void free_backtrace(void *backtrace) {
    free(((struct backtrace *)backtrace)->pcs);
    free(backtrace);
}

void unwinder_free(struct unwinder *unwinder) {
    tdestroy(unwinder->backtraces, free_backtrace);
    tdestroy(unwinder->decisions, free);
    unw_destroy_addr_space(unwinder->space);
    free(unwinder);
}
