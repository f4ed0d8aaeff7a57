// Finds loaded objects from their headers in memory, and names their code with libdw.
#include "tools/inspect/objects.h"

#include "tools/array.h"
#include "tools/text.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/param.h>

char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

struct object {
    bool examined;
    struct target *target;
    const struct mapping *first;
    uint64_t end, unwind_header;
    Dwfl_Module *module; // NULL until a symbol is wanted
};

struct objects {
    struct target *target;
    Dwfl *dwfl;
    void *places;
    struct object by_mapping[]; // each at the index of its first mapping
};

char *objects_describe(const struct target *target, uint64_t address) {
    ssize_t index = target_find_mapping(target, address);
    if (index < 0)
        return text_format("%#lx", address);
    const struct mapping *first = &target->mappings[target_first_mapping(target, index)];
    return text_format("%s+%#lx", basename(first->path), address - first->start);
}

static void read_headers(struct object *object) {
    uint64_t start = object->first->start, bias = 0;
    Elf64_Ehdr header;
    if (!target_read(object->target, start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return;
    Elf64_Phdr segment;
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (!target_read(object->target, start + header.e_phoff + i * sizeof segment, &segment,
                         sizeof segment))
            return;
        if (segment.p_type == PT_LOAD && !object->end)
            bias = start - (segment.p_vaddr - segment.p_offset);
        if (segment.p_type == PT_LOAD)
            object->end = bias + segment.p_vaddr + segment.p_memsz;
        if (segment.p_type == PT_GNU_EH_FRAME)
            object->unwind_header = bias + segment.p_vaddr;
    }
}

static struct object *find_object(struct objects *objects, uint64_t pc) {
    ssize_t index = target_find_mapping(objects->target, pc);
    if (index < 0)
        return NULL;
    size_t first = target_first_mapping(objects->target, index);
    struct object *object = &objects->by_mapping[first];
    if (!object->examined) {
        *object = (struct object){
            .examined = true, .target = objects->target, .first = &objects->target->mappings[first]};
        read_headers(object);
    }
    return pc < object->end ? object : NULL;
}

uint64_t objects_unwind_header(struct objects *objects, uint64_t pc) {
    const struct object *object = find_object(objects, pc);
    return object ? object->unwind_header : 0;
}

static int find_elf(Dwfl_Module *module, void **userdata, const char *name, Dwarf_Addr base, char **path,
                    Elf **elf) {
    const struct object *object = *userdata;
    struct target *target = object->target;
    bool has_file = *name == '/';
    int fd = has_file ? target_open_file(target, object->first) : -1;
    if (fd >= 0) {
        *path = text_format("%s", name);
        return fd;
    }
    if (has_file)
        cli_warn("%s is missing or has changed since it was loaded, so its frames are incomplete", name);
    if (target->core)
        return -1;
    // Given a name of this form, libdw rebuilds an object from memory, with the symbols that it exports.
    char *in_memory = text_format("[vdso: %d]", target->tid);
    fd = dwfl_linux_proc_find_elf(module, userdata, in_memory, base, path, elf);
    free(in_memory);
    return fd;
}

static Dwfl_Module *load_module(struct objects *objects, struct object *object) {
    if (!object->module) {
        dwfl_report_begin_add(objects->dwfl);
        object->module = cli_allocated(
            dwfl_report_module(objects->dwfl, object->first->path, object->first->start, object->end));
        dwfl_report_end(objects->dwfl, NULL, NULL);
        void **userdata = NULL;
        dwfl_module_info(object->module, &userdata, NULL, NULL, NULL, NULL, NULL, NULL);
        *userdata = object;
    }
    return object->module;
}

// Without its version, and demangled.
static char *readable_name(const char *symbol) {
    char *name = cli_allocated(strndup(symbol, strcspn(symbol, "@")));
    char *demangled = strncmp(name, "_Z", 2) == 0 ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    if (!demangled)
        return name;
    free(name);
    return demangled;
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
    return value;
}

static const char *inlined_name(Dwarf_Die *die) {
    Dwarf_Attribute attribute;
    const char *mangled = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    return mangled && strncmp(mangled, "_Z", 2) == 0 ? mangled : dwarf_diename(die);
}

// libdw's index may give a mere neighbour, and clang writes no index.
static Dwarf_Die *find_unit(Dwfl_Module *module, uint64_t pc, Dwarf_Addr *bias) {
    Dwarf_Die *unit = dwfl_module_addrdie(module, pc, bias);
    if (unit && dwarf_haspc(unit, pc - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));) {
        if (dwarf_haspc(unit, pc - *bias) > 0)
            break;
    }
    return unit;
}

// Adds a frame for each inlined call, and leaves in `next` the line in the function that holds them all.
static void add_source(struct place *place, Dwfl_Module *module, struct frame *next) {
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = find_unit(module, place->pc, &bias), *innermost = NULL, *scopes = NULL;
    if (!unit)
        return;
    Dwarf_Line *line = dwarf_getsrc_die(unit, place->pc - bias);
    if (line && dwarf_lineno(line, &next->line) == 0)
        next->file = dwarf_linesrc(line, NULL, NULL);
    Dwarf_Files *files = NULL;
    if (dwarf_getsrcfiles(unit, &files, NULL) != 0 ||
        dwarf_getscopes(unit, place->pc - bias, &innermost) <= 0)
        return;
    int count = dwarf_getscopes_die(innermost, &scopes);
    for (int i = 0; i < count && dwarf_tag(&scopes[i]) != DW_TAG_subprogram; i++) {
        const char *name =
            dwarf_tag(&scopes[i]) == DW_TAG_inlined_subroutine ? inlined_name(&scopes[i]) : NULL;
        if (!name)
            continue;
        next->function = readable_name(name);
        *APPEND(place->frames, place->frame_count) = *next;
        next->file = dwarf_filesrc(files, number_attribute(&scopes[i], DW_AT_call_file), NULL, NULL);
        next->line = (int)number_attribute(&scopes[i], DW_AT_call_line);
    }
    free(scopes);
    free(innermost);
}

static void resolve(struct objects *objects, struct place *place) {
    struct object *object = find_object(objects, place->pc);
    struct frame frame = {0};
    const char *symbol = NULL;
    if (object) {
        Dwfl_Module *module = load_module(objects, object);
        frame.object = object->first->path;
        add_source(place, module, &frame);
        symbol = dwfl_module_addrname(module, place->pc);
    }
    frame.function = symbol ? readable_name(symbol) : objects_describe(objects->target, place->pc);
    *APPEND(place->frames, place->frame_count) = frame;
}

static int compare_places(const void *a, const void *b) {
    return COMPARE(((const struct place *)a)->pc, ((const struct place *)b)->pc);
}

const struct place *objects_locate(struct objects *objects, uint64_t pc) {
    struct place *place =
        tree_intern(&objects->places, &(struct place){.pc = pc}, sizeof *place, compare_places);
    if (!place->frames)
        resolve(objects, place);
    return place;
}

struct objects *objects_new(struct target *target) {
    static const Dwfl_Callbacks callbacks = {.find_elf = find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo};
    unsetenv("DEBUGINFOD_URLS"); // libdw would otherwise wait on the network for every stripped object
    struct objects *objects =
        cli_allocated(calloc(1, sizeof *objects + target->mapping_count * sizeof *objects->by_mapping));
    objects->target = target;
    objects->dwfl = cli_allocated(dwfl_begin(&callbacks));
    return objects;
}

static void free_place(void *record) {
    struct place *place = record;
    for (size_t i = 0; i < place->frame_count; i++)
        free(place->frames[i].function);
    free(place->frames);
    free(place);
}

void objects_free(struct objects *objects) {
    tdestroy(objects->places, free_place);
    dwfl_end(objects->dwfl);
    free(objects);
}
