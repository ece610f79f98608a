/* Describes a compiled method: the lines and the inlined frames of each of its instructions. */
#pragma once
#include <jvmti.h>
#include <jvmticmlr.h>

#include "records.h"
#include "sources.h"

/* A method that was compiled or inlined. `name` is the number of a string. */
struct method_source { int32_t name; size_t first_line, lines; };

struct compilation {
    /* These are in the dump's encoding. `name` is that of the load. */
    struct list name, line_entries, offsets, positions, strings;
    uint64_t line_count, string_count;
    /* Each class, method, file and position is looked up once, and then found by its number. */
    struct list classes, methods, lines, paths;
    struct table class_numbers, method_numbers, file_numbers, position_numbers;
};

static int is_broken(const struct compilation *it)
{
    return it->line_entries.broken || it->offsets.broken || it->positions.broken ||
           it->strings.broken || it->classes.broken || it->methods.broken || it->lines.broken ||
           it->paths.broken || it->class_numbers.broken || it->method_numbers.broken ||
           it->file_numbers.broken || it->position_numbers.broken;
}

/* Returns NULL if the JVM does not tell. */
static const struct class_source *class_source_in(struct compilation *it, jvmtiEnv *jvmti,
                                                  jclass class)
{
    char *name = name_of_class(jvmti, class);
    if (!name)
        return NULL;
    uint64_t hash = hash_of(name);
    int32_t number = look_up(&it->class_numbers, hash, 0);
    if (number != NONE && !strcmp(ITEMS(struct class_source, it->classes)[number].name, name)) {
        release(jvmti, name);
        return &ITEMS(struct class_source, it->classes)[number];
    }
    struct class_source source = source_of_class(jvmti, class, name, &it->paths);
    number = COUNT(struct class_source, it->classes);
    append(&it->classes, &source, sizeof source);
    if (it->classes.broken) {
        free_class_source(jvmti, &source);
        return NULL;
    }
    put(&it->class_numbers, hash, 0, number);
    return &ITEMS(struct class_source, it->classes)[number];
}

/* Looks a method up. The first one is the compiled method, and gives the load its name. */
static struct method_source read_method(struct compilation *it, jvmtiEnv *jvmti, jmethodID method)
{
    struct method_source source = {it->string_count++, COUNT(struct jvm_line, it->lines), 0};
    const struct class_source *owner = NULL;
    char *name, *descriptor;
    jclass class;
    if (!(*jvmti)->GetMethodDeclaringClass(jvmti, method, &class))
        owner = class_source_in(it, jvmti, class);
    if (!owner || (*jvmti)->GetMethodName(jvmti, method, &name, &descriptor, NULL)) {
        append_string(&it->strings, "[unloaded method]");
        return source;
    }
    to_utf8(name);
    if (!it->methods.size)
        append_method_name(&it->name, owner->name, name, NULL);
    append_method_name(&it->strings, owner->name, name,
                       is_overloaded(jvmti, class, method) ? to_utf8(descriptor) : NULL);
    source.lines = append_lines(jvmti, method, owner, &it->lines);
    release(jvmti, name);
    release(jvmti, descriptor);
    return source;
}

static struct method_source method_source_in(struct compilation *it, jvmtiEnv *jvmti,
                                             jmethodID method)
{
    int32_t number = look_up(&it->method_numbers, (uintptr_t)method, 0);
    if (number != NONE)
        return ITEMS(struct method_source, it->methods)[number];
    struct method_source source = read_method(it, jvmti, method);
    number = COUNT(struct method_source, it->methods);
    append(&it->methods, &source, sizeof source);
    if (!it->methods.broken)
        put(&it->method_numbers, (uintptr_t)method, 0, number);
    return source;
}

static struct jvm_line line_in(const struct compilation *it, struct method_source source,
                               jint bytecode)
{
    if (!source.lines)
        return (struct jvm_line){0, 0, NONE};
    return line_at(ITEMS(struct jvm_line, it->lines) + source.first_line, source.lines, bytecode);
}

/* The number of the string for a file, which is a place in `paths`. */
static int32_t file_number(struct compilation *it, int32_t file)
{
    int32_t number = look_up(&it->file_numbers, file, 0);
    if (file != NONE && number == NONE) {
        number = it->string_count++;
        put(&it->file_numbers, file, 0, number);
        append_string(&it->strings, string_at(&it->paths, file));
    }
    return number;
}

/* The number of a position, which is added if it is new. */
static int32_t position_number(struct compilation *it, int32_t caller, int32_t name,
                               struct jvm_line line)
{
    uint64_t who = (uint64_t)(uint32_t)caller << 32 | (uint32_t)name;
    uint64_t where = (uint64_t)(uint32_t)line.file << 32 | line.line;
    int32_t number = look_up(&it->position_numbers, who, where);
    if (number == NONE) {
        struct position position = {caller, name, file_number(it, line.file), 0, 0, line.line, 0};
        number = COUNT(struct position, it->positions);
        put(&it->position_numbers, who, where, number);
        append(&it->positions, &position, sizeof position);
    }
    return number;
}

static void add_line_entry(struct compilation *it, const char *address, struct jvm_line line)
{
    struct line_entry entry = {(uintptr_t)address, line.line, 0};
    append(&it->line_entries, &entry, sizeof entry);
    append_string(&it->line_entries, line.file == NONE ? "" : string_at(&it->paths, line.file));
    it->line_count++;
}

/*
 * HotSpot describes an instruction by the address of its *end*, so each entry starts where the
 * previous one pointed. A line entry is that of the innermost method. What follows the last
 * instruction described, such as stubs, is the method's own, without a line: position 0.
 */
static void describe_compilation(struct compilation *it, jvmtiEnv *jvmti, jmethodID method,
                                 const char *code,
                                 const jvmtiCompiledMethodLoadInlineRecord *record)
{
    struct method_source source = method_source_in(it, jvmti, method);
    struct jvm_line last = {0, NONE, NONE};
    struct offset offset = {0, NONE};
    position_number(it, NONE, source.name, (struct jvm_line){0, 0, line_in(it, source, 0).file});
    for (jint i = 0; record && i < record->numpcs && !is_broken(it); i++) {
        const PCStackInfo *pc = &record->pcinfo[i];
        struct jvm_line line = last;
        int32_t position = NONE;
        for (jint frame = pc->numstackframes; frame-- > 0;) {
            source = method_source_in(it, jvmti, pc->methods[frame]);
            line = line_in(it, source, pc->bcis[frame]);
            position = position_number(it, position, source.name, line);
        }
        if (position == NONE)
            continue;
        if ((uint32_t)position != offset.position) {
            offset.position = position;
            append(&it->offsets, &offset, sizeof offset);
        }
        if (line.line != last.line || line.file != last.file)
            add_line_entry(it, code + offset.offset, line);
        last = line;
        offset.offset = (const char *)pc->pc - code;
    }
    offset.position = 0;
    append(&it->offsets, &offset, sizeof offset);
}

static void free_compilation(jvmtiEnv *jvmti, struct compilation *it)
{
    struct list lists[] = {it->name,    it->line_entries, it->offsets, it->positions, it->strings,
                           it->classes, it->methods,      it->lines,   it->paths};
    struct table tables[] = {it->class_numbers, it->method_numbers, it->file_numbers,
                             it->position_numbers};
    for (size_t i = 0; i < COUNT(struct class_source, it->classes); i++)
        free_class_source(jvmti, &ITEMS(struct class_source, it->classes)[i]);
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        free(lists[i].bytes);
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        clear(&tables[i]);
}
