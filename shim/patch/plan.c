// Plans a segment's stubs, one function at a time.
//
// Only a function that contains the bytes of a system call is decoded, and only once. From each system call,
// a walk goes backwards along every direct path, through branches too, until it meets an instruction that
// is long enough to be replaced by a jump. A second walk, forwards from those, drops what no stub would
// reach: a path may instead begin at a call's return or an indirect jump's target, and is left to trap.
#include "shim/patch/plan.h"

#include "shim/patch/unwind.h"

#include <string.h>

// Keeps every offset, in the segment and in its stubs, far from overflowing 32 bits.
enum { MAX_SEGMENT_SIZE = 1 << 30, MAX_STUB_SIZE = 1 << 24 };
enum { NONE = -1, MAX_PADDING = 16 };

enum mark { UNMARKED, LEADS_TO_SYSCALL, COPIED };

// An instruction of the function being planned. Links are indices, or NONE.
struct node {
    uint32_t offset;
    struct instruction instruction;
    uint8_t mark;
    int32_t target;       // where it jumps
    int32_t first_source; // the list of those that jump here,
    int32_t next_source;  // threaded through them
    int32_t next_of_kind; // the list of jumps, or of system calls
    int32_t next_pending;
};

struct planner {
    struct plan *plan;
    const uint8_t *code; // the segment as the image has it
    uint64_t address;    // its link-time address
    struct unwind_table table;

    struct vector storage;
    struct node *nodes;
    int32_t count;
    int32_t last_jump, last_site; // where those lists begin
    int32_t pending;              // the stack of nodes that a walk has yet to leave
    int32_t first, last;          // the range of nodes that walks have visited
    unsigned sites;
    struct hop hop;      // of the function's first instruction
    size_t free_padding; // padding before this offset may have been used
};

static size_t next_candidate(const struct planner *planner, size_t from, size_t end) {
    return (size_t)(machine_find_syscall(planner->code + from, planner->code + end) - planner->code);
}

static struct instruction decode_at(const struct planner *planner, size_t offset) {
    return machine_decode(planner->code + offset, planner->plan->size - offset);
}

static int64_t target_of(const struct planner *planner, const struct node *node) {
    return node->offset + machine_target(planner->code + node->offset, node->instruction);
}

// A debugger, a uprobe or a hooking library has changed the code, and expects to find it as it left it.
static bool differs_from_image(const struct planner *planner, size_t start, size_t end) {
    return memcmp(planner->plan->code + start, planner->code + start, end - start) != 0;
}

// Returns false if the function does not decode, or as soon as all its candidates have proved to be parts
// of other instructions.
static bool decode_function(struct planner *planner, size_t start, size_t end, size_t candidate) {
    bool read_from_memory = planner->code == planner->plan->code;
    planner->storage.count = 0;
    planner->sites = 0;
    planner->last_jump = planner->last_site = NONE;
    for (size_t offset = start; offset < end;) {
        if (!planner->sites && offset > candidate &&
            (candidate = next_candidate(planner, offset, end)) == end)
            return false;
        struct instruction instruction = decode_at(planner, offset);
        if (!instruction.length || instruction.length > end - offset ||
            (instruction.kind == INSTRUCTION_BREAKPOINT && read_from_memory))
            return false;
        struct node *node = vector_push(&planner->storage, sizeof *node);
        if (!node)
            return false;
        *node = (struct node){
            .offset = (uint32_t)offset,
            .instruction = instruction,
            .mark = UNMARKED,
            .target = NONE,
            .first_source = NONE,
            .next_source = NONE,
            .next_of_kind = planner->last_jump,
            .next_pending = NONE,
        };
        int32_t index = (int32_t)planner->storage.count - 1;
        planner->last_jump = instruction_jumps(instruction) ? index : planner->last_jump;
        if (instruction.kind == INSTRUCTION_SYSCALL) {
            node->next_of_kind = planner->last_site;
            planner->last_site = index;
            planner->sites++;
        }
        offset += instruction.length;
    }
    planner->nodes = planner->storage.items;
    planner->count = (int32_t)planner->storage.count;
    return planner->sites > 0;
}

static int32_t node_containing(const struct planner *planner, int64_t offset) {
    int32_t first = 0;
    for (int32_t count = planner->count; count > 1; count -= count / 2)
        first += planner->nodes[first + count / 2].offset <= offset ? count / 2 : 0;
    return first;
}

// Links jumps to their targets. One that lands inside an instruction may be skipping a lock prefix;
// any deeper, and what was decoded is not the code that runs.
static bool link_jumps(struct planner *planner, size_t start, size_t end) {
    struct node *nodes = planner->nodes;
    for (int32_t i = planner->last_jump; i != NONE; i = nodes[i].next_of_kind) {
        int64_t offset = target_of(planner, &nodes[i]);
        if (offset < (int64_t)start || offset >= (int64_t)end)
            continue;
        int32_t target = node_containing(planner, offset);
        if (offset == nodes[target].offset) {
            nodes[i].target = target;
            nodes[i].next_source = nodes[target].first_source;
            nodes[target].first_source = i;
        } else if (offset == nodes[target].offset + 1 && instruction_is_ordinary(nodes[target].instruction)) {
            nodes[target].instruction.kind = INSTRUCTION_PINNED;
        } else {
            return false;
        }
    }
    return true;
}

static bool holds_jump(const struct node *node) {
    return node->instruction.length >= JUMP_LENGTH;
}

// Takes a node to `mark` from the mark before it, and leaves it for the current walk to go on from.
static void visit(struct planner *planner, int32_t i, enum mark mark) {
    if (i == NONE || i == planner->count || planner->nodes[i].mark != mark - 1)
        return;
    planner->nodes[i].mark = (uint8_t)mark;
    planner->nodes[i].next_pending = planner->pending;
    planner->pending = i;
    planner->first = i < planner->first ? i : planner->first;
    planner->last = i > planner->last ? i : planner->last;
}

static int32_t take_pending(struct planner *planner) {
    int32_t i = planner->pending;
    if (i != NONE)
        planner->pending = planner->nodes[i].next_pending;
    return i;
}

// Unwinders recognise the signal restorer by its bytes.
static bool is_restorer(const struct planner *planner, int32_t i) {
    return i > 0 && machine_selects_sigreturn(planner->code + planner->nodes[i - 1].offset,
                                              planner->nodes[i - 1].instruction);
}

// Whether a node is padding that nothing jumps to or runs into. A long run of padding counts as live.
static bool is_dead_padding(const struct node *nodes, int32_t i) {
    for (int32_t limit = i > MAX_PADDING ? i - MAX_PADDING : 0; i > limit; i--) {
        if (nodes[i].instruction.kind != INSTRUCTION_NOP || nodes[i].first_source != NONE)
            break;
        if (instruction_stops(nodes[i - 1].instruction))
            return true;
    }
    return false;
}

static void walk_backwards(struct planner *planner) {
    const struct node *nodes = planner->nodes;
    planner->first = planner->count;
    planner->last = NONE;
    for (int32_t i = planner->last_site; i != NONE; i = nodes[i].next_of_kind)
        if (!is_restorer(planner, i))
            visit(planner, i, LEADS_TO_SYSCALL);
    for (int32_t i; (i = take_pending(planner)) != NONE;) {
        if (holds_jump(&nodes[i]))
            continue;
        if (i > 0 && instruction_runs_on(nodes[i - 1].instruction) && !is_dead_padding(nodes, i - 1))
            visit(planner, i - 1, LEADS_TO_SYSCALL);
        for (int32_t source = nodes[i].first_source; source != NONE; source = nodes[source].next_source)
            visit(planner, source, LEADS_TO_SYSCALL);
    }
}

// Looks for a hop from `entry` in the gap that begins at `from`, which must be nothing but padding all the
// way to the next function.
static struct hop hop_into_gap(const struct planner *planner, size_t entry, size_t from) {
    struct hop hop = {0};
    if (from < planner->free_padding || from + HOP_REACH < entry)
        return hop;
    size_t offset = from;
    while (offset < planner->plan->size && offset <= entry + HOP_REACH && offset != entry) {
        struct instruction padding = decode_at(planner, offset);
        if (padding.kind != INSTRUCTION_NOP)
            break;
        if (padding.length >= JUMP_LENGTH)
            hop = (struct hop){(int8_t)(offset - entry), padding.length};
        offset += padding.length;
    }
    struct function next;
    bool is_gap = hop.distance && unwind_find(&planner->table, planner->address + offset, &next) &&
                  next.start == planner->address + offset &&
                  unwind_find(&planner->table, next.start - 1, &next) && next.end <= planner->address + from;
    return is_gap && (from > entry || offset == entry) && !differs_from_image(planner, from, offset)
               ? hop
               : (struct hop){0};
}

// A function may reach a system call with no long instruction at all, as glibc's uncancellable read does.
// Its first instruction can then hop. Whatever runs through the padding before a function is on its way into
// it anyway, and the padding after it will do if nothing runs into that.
static struct hop find_hop(const struct planner *planner, size_t start, size_t end) {
    const struct node *first = &planner->nodes[0];
    struct hop hop = {0};
    if (first->mark != LEADS_TO_SYSCALL || holds_jump(first) || first->instruction.length < HOP_LENGTH ||
        first->instruction.kind == INSTRUCTION_SYSCALL || planner->plan->hops == MAX_HOPS)
        return hop;
    struct function previous;
    if (unwind_find(&planner->table, planner->address + start - 1, &previous) &&
        previous.end - planner->address < start)
        hop = hop_into_gap(planner, start, previous.end - planner->address);
    if (!hop.distance && instruction_stops(planner->nodes[planner->count - 1].instruction))
        hop = hop_into_gap(planner, start, end);
    return hop;
}

static bool diverts(const struct planner *planner, int32_t i) {
    return holds_jump(&planner->nodes[i]) || (i == 0 && planner->hop.distance);
}

static void walk_forwards(struct planner *planner) {
    const struct node *nodes = planner->nodes;
    for (int32_t i = planner->first; i <= planner->last; i++)
        if (nodes[i].mark == LEADS_TO_SYSCALL && diverts(planner, i))
            visit(planner, i, COPIED);
    for (int32_t i; (i = take_pending(planner)) != NONE;) {
        if (instruction_runs_on(nodes[i].instruction))
            visit(planner, i + 1, COPIED);
        visit(planner, nodes[i].target, COPIED);
    }
}

static bool add_copy(struct planner *planner, int32_t i) {
    struct plan *plan = planner->plan;
    const struct node *node = &planner->nodes[i];
    struct copy *copy = vector_push(&plan->copies, sizeof *copy);
    if (!copy || plan->stub_size > MAX_STUB_SIZE)
        return false;
    *copy = (struct copy){
        .offset = node->offset,
        .stub_offset = (uint32_t)plan->stub_size,
        .instruction = node->instruction,
        .diverts = diverts(planner, i),
        .rejoins =
            instruction_runs_on(node->instruction) && (i + 1 == planner->count || node[1].mark != COPIED),
        .hop = i == 0 ? planner->hop : (struct hop){0},
    };
    plan->stub_size += machine_copy_length(node->instruction) + (copy->rejoins ? JUMP_LENGTH : 0);
    plan->rejoins += copy->rejoins;
    plan->hops += copy->hop.distance != 0;
    plan->patched += node->instruction.kind == INSTRUCTION_SYSCALL;
    if (instruction_has_target(node->instruction)) {
        int64_t target = target_of(planner, node);
        plan->low = target < plan->low ? target : plan->low;
        plan->high = target > plan->high ? target : plan->high;
    }
    return true;
}

// Adds all of the function's copies or none.
static void add_copies(struct planner *planner) {
    struct plan before = *planner->plan;
    for (int32_t i = planner->first; i <= planner->last; i++) {
        if (planner->nodes[i].mark == COPIED && !add_copy(planner, i)) {
            size_t count = before.copies.count;
            before.copies = planner->plan->copies;
            before.copies.count = count;
            *planner->plan = before;
            return;
        }
    }
}

static void plan_function(struct planner *planner, size_t start, size_t end, size_t candidate) {
    if (!decode_function(planner, start, end, candidate) || !link_jumps(planner, start, end))
        return;
    struct plan *plan = planner->plan;
    unsigned patched_before = plan->patched;
    if (!differs_from_image(planner, start, end)) {
        walk_backwards(planner);
        planner->hop = find_hop(planner, start, end);
        walk_forwards(planner);
        add_copies(planner);
        planner->free_padding = planner->hop.distance > 0
                                    ? start + (size_t)planner->hop.distance + planner->hop.padding_length
                                    : end;
    }
    plan->skipped += planner->sites - (plan->patched - patched_before);
}

// Finds the function around a candidate, as offsets in the segment.
static bool find_function(const struct planner *planner, size_t candidate, size_t *start, size_t *end) {
    struct function function;
    if (!unwind_find(&planner->table, planner->address + candidate, &function))
        return false;
    size_t size = planner->plan->size;
    *start = function.start - planner->address;
    *end = function.end - planner->address;
    if (*start > candidate || *end < candidate || *end > size)
        return false;
    // glibc's clone ends its entry just before the system call, so that the child is not unwound by it.
    if (size - *end >= SYSCALL_LENGTH && next_candidate(planner, *end, *end + SYSCALL_LENGTH) == *end) {
        struct function next;
        if (unwind_find(&planner->table, function.end, &next) && next.start == function.start)
            *end += SYSCALL_LENGTH;
    }
    return candidate < *end;
}

void plan_segment(struct plan *plan, const struct image *image, const Elf64_Phdr *segment, uint8_t *code) {
    *plan = (struct plan){.size = segment->p_filesz, .high = (int64_t)segment->p_filesz};
    plan->code = code;
    struct planner planner = {
        .plan = plan,
        .code = image_at(image, segment->p_vaddr).data,
        .address = segment->p_vaddr,
        .pending = NONE,
    };
    if (plan->size > MAX_SEGMENT_SIZE || !image_is_fixed_code(image, segment) ||
        !unwind_open(&planner.table, image))
        return;

    size_t planned = 0; // functions that overlap an earlier one are corrupt
    for (size_t at = 0; (at = next_candidate(&planner, at, plan->size)) < plan->size;) {
        size_t start;
        size_t end;
        if (find_function(&planner, at, &start, &end) && start >= planned) {
            plan_function(&planner, start, end, at);
            at = end;
            planned = end > planner.free_padding ? end : planner.free_padding;
        } else {
            at++;
        }
    }
    vector_free(&planner.storage);
}
