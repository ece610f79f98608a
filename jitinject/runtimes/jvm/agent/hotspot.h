/*
 * What JVMTI has no call for: flags, and the sizes of frames.
 *
 * HotSpot describes its own structures for debuggers. All offsets are taken from that description,
 * once. If one is missing, as in another JVM, nothing is read from the structures that need it.
 */
#pragma once
#include <jvmti.h>
#include <string.h>

#include "containers.h"
#include "records.h"

#define FROM_HOTSPOT __attribute__((weak)) extern
FROM_HOTSPOT char *gHotSpotVMStructs, *gHotSpotVMTypes;
FROM_HOTSPOT uint64_t gHotSpotVMStructEntryArrayStride, gHotSpotVMStructEntryTypeNameOffset,
    gHotSpotVMStructEntryFieldNameOffset, gHotSpotVMStructEntryTypeStringOffset,
    gHotSpotVMStructEntryOffsetOffset, gHotSpotVMStructEntryAddressOffset,
    gHotSpotVMTypeEntryArrayStride, gHotSpotVMTypeEntryTypeNameOffset, gHotSpotVMTypeEntrySizeOffset;
#define AT(type, base, offset) (*(type *)((base) + (offset)))

enum { FREE_SEGMENT = 0xFF, LARGEST_FRAME = 1 << 24 };

/* Java 9 put the class's mirror into an interpreted frame, before the pointer into the bytecode. */
#ifdef __aarch64__
enum { WORDS_FOR_MIRROR = 2 };
#else
enum { WORDS_FOR_MIRROR = 1 };
#endif

/* `size` is 0 for a field that this JVM lacks. Only a static field has an `address`. */
struct field { uint64_t offset, size; char *address; };

static struct {
    int knows_frames, java;
    struct field heaps, only_heap, array_length, array_items, memory, segment_map, segment_bits;
    struct field low, high, frame_size, complete_at, code_end;
    struct field level, stubs_at, deopt_at, method_handle_deopt_at, original_pc;
    uint64_t block_header;
} hotspot;

/* Whether a name is among the `choices`, which are separated by spaces. Versions differ in names. */
static int is_one_of(const char *name, const char *choices)
{
    size_t length = strlen(name);
    for (const char *at = choices; length && (at = strstr(at, name)); at++)
        if ((at == choices || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return 1;
    return 0;
}

/* The size of a type, or 0. */
static uint64_t size_of(const char *types)
{
    if (!&gHotSpotVMTypes)
        return 0;
    char *type, *entry = gHotSpotVMTypes;
    for (; (type = AT(char *, entry, gHotSpotVMTypeEntryTypeNameOffset));
         entry += gHotSpotVMTypeEntryArrayStride)
        if (is_one_of(type, types))
            return AT(uint64_t, entry, gHotSpotVMTypeEntrySizeOffset);
    return 0;
}

static uint64_t size_of_field(const char *type)
{
    if (!type || strchr(type, '*') || !strcmp(type, "address"))
        return sizeof(void *);
    return !strcmp(type, "int16_t") ? sizeof(int16_t) : size_of(type);
}

static struct field field_of(const char *types, const char *names)
{
    if (!&gHotSpotVMStructs)
        return (struct field){0};
    char *type, *entry = gHotSpotVMStructs;
    for (; (type = AT(char *, entry, gHotSpotVMStructEntryTypeNameOffset));
         entry += gHotSpotVMStructEntryArrayStride)
        if (is_one_of(type, types) &&
            is_one_of(AT(char *, entry, gHotSpotVMStructEntryFieldNameOffset), names))
            return (struct field){
                AT(uint64_t, entry, gHotSpotVMStructEntryOffsetOffset),
                size_of_field(AT(char *, entry, gHotSpotVMStructEntryTypeStringOffset)),
                AT(char *, entry, gHotSpotVMStructEntryAddressOffset)};
    return (struct field){0};
}

/* The value of a field that is a signed number, or NONE if the JVM lacks it. */
static int64_t number_in(const char *object, struct field field)
{
    switch (field.size) {
    case 1: return AT(const int8_t, object, field.offset);
    case 2: return AT(const int16_t, object, field.offset);
    case 4: return AT(const int32_t, object, field.offset);
    case 8: return AT(const int64_t, object, field.offset);
    default: return NONE;
    }
}

static const char *pointer_in(const char *object, struct field field)
{
    return AT(const char *const, object, field.offset);
}

/* Whether a boolean flag is known to be off. */
static int flag_is_off(const char *wanted)
{
    const char *types = "JVMFlag Flag";
    struct field table = field_of(types, "flags"), count = field_of(types, "numFlags");
    struct field name = field_of(types, "_name"), value = field_of(types, "_addr");
    uint64_t size = size_of(types);
    if (!table.address || !count.address || !name.size || !value.size || !size)
        return 0;
    const char *flag = *(char **)table.address;
    for (size_t left = *(size_t *)count.address; left--; flag += size)
        if (pointer_in(flag, name) && !strcmp(pointer_in(flag, name), wanted))
            return !*pointer_in(flag, value);
    return 0;
}

static void learn_code_cache(void)
{
    const char *methods = "nmethod CompiledMethod";
    hotspot.heaps = field_of("CodeCache", "_heaps");
    hotspot.only_heap = field_of("CodeCache", "_heap");
    hotspot.array_length = field_of("GrowableArrayBase GenericGrowableArray", "_len");
    hotspot.array_items = field_of("GrowableArray<int>", "_data");
    hotspot.memory = field_of("CodeHeap", "_memory");
    hotspot.segment_map = field_of("CodeHeap", "_segmap");
    hotspot.segment_bits = field_of("CodeHeap", "_log2_segment_size");
    hotspot.low = field_of("VirtualSpace", "_low");
    hotspot.high = field_of("VirtualSpace", "_high");
    hotspot.block_header = size_of("HeapBlock");
    hotspot.frame_size = field_of("CodeBlob", "_frame_size");
    hotspot.complete_at = field_of("CodeBlob", "_frame_complete_offset");
    hotspot.code_end = field_of("CodeBlob", "_data_offset");
    hotspot.level = field_of(methods, "_comp_level");
    hotspot.stubs_at = field_of(methods, "_stub_offset");
    hotspot.original_pc = field_of(methods, "_orig_pc_offset");
    hotspot.deopt_at =
        field_of(methods, "_deoptimize_offset _deopt_handler_begin "
                          "_deopt_handler_offset _deopt_handler_entry_offset");
    hotspot.method_handle_deopt_at =
        field_of(methods, "_deoptimize_mh_offset _deopt_mh_handler_begin _deopt_mh_handler_offset");

    int has_heaps = hotspot.heaps.address && hotspot.array_length.size && hotspot.array_items.size;
    hotspot.knows_frames = (has_heaps || hotspot.only_heap.address) && hotspot.memory.size &&
                           hotspot.segment_map.size && hotspot.segment_bits.size &&
                           hotspot.low.size && hotspot.high.size && hotspot.block_header &&
                           hotspot.frame_size.size && hotspot.complete_at.size &&
                           hotspot.code_end.size;
}

/* Looks up all offsets. It must run before any event is switched on. */
static void learn_layouts(jvmtiEnv *jvmti)
{
    jint version = 0;
    (*jvmti)->GetVersionNumber(jvmti, &version);
    hotspot.java = (version & JVMTI_VERSION_MASK_MAJOR) >> JVMTI_VERSION_SHIFT_MAJOR;
    learn_code_cache();
}

/* A heap has a byte for each segment, which says how far to go back towards its block's start. */
static const char *blob_in_heap(const char *heap, const char *code)
{
    const char *low = pointer_in(heap + hotspot.memory.offset, hotspot.low);
    if (code < low || code >= pointer_in(heap + hotspot.memory.offset, hotspot.high))
        return NULL;
    const volatile uint8_t *map =
        (const uint8_t *)pointer_in(heap + hotspot.segment_map.offset, hotspot.low);
    int bits = number_in(heap, hotspot.segment_bits);
    size_t segment = (size_t)(code - low) >> bits;
    for (uint8_t back; (back = map[segment]); segment -= back)
        if (back == FREE_SEGMENT || back > segment)
            return NULL;
    const char *blob = low + (segment << bits) + hotspot.block_header;
    return blob < code && code - blob < number_in(blob, hotspot.code_end) ? blob : NULL;
}

/* The CodeBlob that holds an address, or NULL. */
static const char *blob_of(const char *code)
{
    if (!hotspot.heaps.address) {
        const char *heap = *(char **)hotspot.only_heap.address;
        return heap ? blob_in_heap(heap, code) : NULL;
    }
    const char *blob = NULL, *heaps = *(char **)hotspot.heaps.address;
    for (int64_t i = 0; heaps && !blob && i < number_in(heaps, hotspot.array_length); i++)
        blob = blob_in_heap(((const char *const *)pointer_in(heaps, hotspot.array_items))[i], code);
    return blob;
}

/* A place in a blob as an offset from `code`, or NONE. Versions keep an address or an offset. */
static int32_t place_in(const char *blob, struct field field, const char *code)
{
    int64_t place = number_in(blob, field) - (field.size == sizeof(int64_t) ? (intptr_t)blob : 0);
    int is_inside = place > code - blob && place <= number_in(blob, hotspot.code_end);
    return is_inside ? place - (code - blob) : NONE;
}

/*
 * Fills in how the frame of some code is laid out, and returns whether that is known. The `size` of
 * a method grows to hold its stubs, which JVMTI leaves out, and to which a deoptimized call returns.
 */
static int describe_frame(struct jvm_frame *frame, const char *code, size_t *size)
{
    const char *blob = hotspot.knows_frames ? blob_of(code) : NULL;
    if (!blob)
        return 0;
    int64_t words = number_in(blob, hotspot.frame_size);
    int64_t whole_size = number_in(blob, hotspot.code_end) - (code - blob);
    frame->frame_size = words > 0 && words < LARGEST_FRAME ? words * sizeof(void *) : 0;
    frame->complete_at = number_in(blob, hotspot.complete_at);
    frame->level = frame->stubs_at = frame->deopt_at = frame->method_handle_deopt_at = NONE;
    if (frame->kind == INTERPRETER) {
        frame->slot = -(7 + (hotspot.java < 9 ? 0 : WORDS_FOR_MIRROR)) * (int)sizeof(void *);
    } else if (frame->kind == COMPILED_METHOD) {
        if (whole_size < (int64_t)*size)
            return 0;
        *size = whole_size;
        frame->level = number_in(blob, hotspot.level);
        frame->stubs_at = place_in(blob, hotspot.stubs_at, code);
        frame->deopt_at = place_in(blob, hotspot.deopt_at, code);
        frame->method_handle_deopt_at = place_in(blob, hotspot.method_handle_deopt_at, code);
        frame->slot = number_in(blob, hotspot.original_pc);
    }
    return 1;
}
