// Parses .eh_frame_hdr and as much of .eh_frame as gives a function's length. The Linux Standard Base
// describes both under "Exception Frames": an FDE covers one function and refers to a CIE for its encoding.
#include "shim/patch/unwind.h"

// How a pointer is stored (DW_EH_PE_*): a format in the low bits, what it is relative to in the high ones.
enum encoding {
    ABSOLUTE = 0x00,
    ULEB128 = 0x01,
    UDATA2 = 0x02,
    UDATA4 = 0x03,
    UDATA8 = 0x04,
    SLEB128 = 0x09,
    SDATA2 = 0x0a,
    SDATA4 = 0x0b,
    SDATA8 = 0x0c,
    FORMAT_MASK = 0x0f,
    PC_RELATIVE = 0x10,
    DATA_RELATIVE = 0x30,
};

enum { INDEX_VERSION = 1, MAX_AUGMENTATION = 8, LEB_MORE = 0x80, LEB_SIGN = 0x40, LEB_BITS = 7 };

struct index_entry {
    int32_t start, fde;
};

// Once a read has failed, `failed` stays set and every read gives zero.
struct reader {
    struct bytes rest;
    uint64_t address;
    bool failed;
};

static struct reader reader_at(const struct image *image, uint64_t address) {
    return (struct reader){.rest = image_at(image, address), .address = address};
}

static uint64_t fail(struct reader *reader) {
    reader->failed = true;
    reader->rest.size = 0;
    return 0;
}

static inline uint64_t read_fixed(struct reader *reader, size_t size) {
    if (reader->rest.size < size)
        return fail(reader);
    uint64_t value = 0;
    __builtin_memcpy(&value, reader->rest.data, size);
    reader->rest.data += size;
    reader->rest.size -= size;
    reader->address += size;
    return value;
}

static uint64_t read_leb(struct reader *reader, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += LEB_BITS) {
        uint64_t byte = read_fixed(reader, 1);
        value |= (byte & (LEB_MORE - 1)) << shift;
        if (!(byte & LEB_MORE))
            return is_signed && (byte & LEB_SIGN) ? value | (UINT64_MAX << shift << LEB_BITS) : value;
    }
    return fail(reader);
}

static uint64_t read_number(struct reader *reader, unsigned encoding) {
    switch (encoding & FORMAT_MASK) {
    case ABSOLUTE:
    case UDATA8:
    case SDATA8:
        return read_fixed(reader, 8);
    case UDATA4:
        return read_fixed(reader, 4);
    case SDATA4:
        return (uint64_t)(int32_t)read_fixed(reader, 4);
    case UDATA2:
        return read_fixed(reader, 2);
    case SDATA2:
        return (uint64_t)(int16_t)read_fixed(reader, 2);
    case ULEB128:
        return read_leb(reader, false);
    case SLEB128:
        return read_leb(reader, true);
    default:
        return fail(reader);
    }
}

static uint64_t read_pointer(struct reader *reader, unsigned encoding) {
    uint64_t field = reader->address;
    uint64_t value = read_number(reader, encoding);
    switch (encoding & ~(unsigned)FORMAT_MASK) {
    case ABSOLUTE:
        return value;
    case PC_RELATIVE:
        return field + value;
    default:
        return fail(reader);
    }
}

// A reader confined to the CIE or FDE at `address`. Linkers do not index records with 64-bit lengths.
static struct reader open_record(const struct image *image, uint64_t address) {
    struct reader reader = reader_at(image, address);
    uint64_t length = read_fixed(&reader, 4);
    if (length > reader.rest.size || length == UINT32_MAX)
        fail(&reader);
    else
        reader.rest.size = length;
    return reader;
}

// Finds how the FDEs that refer to a CIE store their addresses.
static bool read_cie(const struct image *image, uint64_t address, unsigned *encoding) {
    struct reader cie = open_record(image, address);
    uint64_t id = read_fixed(&cie, 4);
    uint64_t version = read_fixed(&cie, 1);
    if (id != 0 || (version != 1 && version != 3))
        return false;

    // Each letter after the leading 'z' announces a field of the augmentation data.
    uint8_t letters[MAX_AUGMENTATION];
    size_t count = 0;
    while ((letters[count] = (uint8_t)read_fixed(&cie, 1)) != 0)
        if (++count == MAX_AUGMENTATION)
            return false;
    *encoding = ABSOLUTE;
    if (letters[0] != 'z')
        return count == 0 && !cie.failed;

    read_leb(&cie, false); // code alignment
    read_leb(&cie, true);  // data alignment
    read_leb(&cie, false); // return address column: in version 1 a byte, and below 128
    read_leb(&cie, false); // length of the augmentation data
    for (size_t i = 1; i < count; i++) {
        if (letters[i] == 'R')
            *encoding = (unsigned)read_fixed(&cie, 1);
        else if (letters[i] == 'P') // personality routine
            read_number(&cie, (unsigned)read_fixed(&cie, 1));
        else if (letters[i] == 'L') // encoding of the exception table's address
            read_fixed(&cie, 1);
        else if (letters[i] != 'S') // signal frame, which has no field
            return false;
    }
    return !cie.failed;
}

static bool read_fde(const struct image *image, uint64_t address, struct function *function) {
    struct reader fde = open_record(image, address);
    uint64_t field = fde.address;
    uint64_t cie_distance = read_fixed(&fde, 4);
    unsigned encoding;
    if (cie_distance == 0 || !read_cie(image, field - cie_distance, &encoding))
        return false;
    function->start = read_pointer(&fde, encoding);
    function->end = function->start + read_number(&fde, encoding);
    return !fde.failed && function->start <= function->end;
}

bool unwind_open(struct unwind_table *table, const struct image *image) {
    const Elf64_Phdr *header = image_header(image, PT_GNU_EH_FRAME);
    if (!header)
        return false;
    struct reader reader = reader_at(image, header->p_vaddr);
    uint64_t version = read_fixed(&reader, 1);
    unsigned frame_encoding = (unsigned)read_fixed(&reader, 1);
    unsigned count_encoding = (unsigned)read_fixed(&reader, 1);
    unsigned index_encoding = (unsigned)read_fixed(&reader, 1);
    read_number(&reader, frame_encoding); // where .eh_frame starts
    uint64_t count = read_number(&reader, count_encoding);
    if (reader.failed || version != INDEX_VERSION || index_encoding != (DATA_RELATIVE | SDATA4) ||
        count > reader.rest.size / sizeof(struct index_entry))
        return false;
    *table = (struct unwind_table){image, header->p_vaddr, reader.rest.data, count};
    return true;
}

static struct index_entry entry_at(const struct unwind_table *table, size_t i) {
    struct index_entry entry;
    __builtin_memcpy(&entry, table->index + i * sizeof entry, sizeof entry);
    return entry;
}

bool unwind_find(const struct unwind_table *table, uint64_t address, struct function *function) {
    int64_t wanted = (int64_t)(address - table->address);
    size_t low = 0;
    size_t high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (entry_at(table, middle).start <= wanted)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;
    struct index_entry entry = entry_at(table, low - 1);
    return read_fde(table->image, table->address + (uint64_t)entry.fde, function) &&
           function->start == table->address + (uint64_t)entry.start;
}
