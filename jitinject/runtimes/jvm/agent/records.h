/* The records of a dump. jitdump/layouts.py has the same, and docs/unwinding.md explains ours. */
#pragma once
#include <stdint.h>

enum {
    MAGIC = 0x4A695444,
    CODE_LOAD = 0,
    DEBUG_INFO = 2,
    INLINED_FRAMES = 827346260,
    JVM_FRAME = 0x464D564A,
    JVM_METHODS = 0x4D4D564A,
};

/* The header's padding holds the mark, and what is wrong with the dump. See `Flaw` in jvm.py. */
enum {
    FLAWS_MARK = 0x4A564D00,
    NO_FRAME_POINTERS = 1,
    INEXACT_LINES = 2,
    UNKNOWN_LAYOUT = 4,
    ENDED_EARLY = 8,
};

struct header { uint32_t magic, version, size, machine, padding, pid; uint64_t time, flags; };
struct prefix { uint32_t id, size; uint64_t time; };
struct load { struct prefix prefix; uint32_t pid, tid; uint64_t vma, address, size, index; };

struct debug_info { struct prefix prefix; uint64_t address, count; };
struct line_entry { uint64_t address; int32_t line, discriminator; };

struct inlined_frames { struct prefix prefix; uint64_t address, offsets, positions, strings; };
struct offset { uint32_t offset, position; };
struct position { int32_t caller, name, file; uint32_t first_line, first_column, line, column; };

enum { STUB, COMPILED_METHOD, INTERPRETER };
struct jvm_frame {
    struct prefix prefix;
    uint64_t address;
    int32_t kind, level, frame_size, complete_at, stubs_at, deopt_at, method_handle_deopt_at, slot;
};

struct jvm_methods { struct prefix prefix; uint32_t methods, lines; };
struct jvm_method { uint64_t address, bytecode; uint32_t size, name, first_line, lines; };
struct jvm_line { uint32_t start, line; int32_t file; };
