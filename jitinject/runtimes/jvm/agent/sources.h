/* Where the methods of a class lie in the source. */
#pragma once
#include <jvmti.h>

#include "lost_smaps.h"
#include "names.h"
#include "records.h"
#include "smap.h"

/* `name` is like "java/util/HashMap". `file` is a place in the caller's list of paths, or NONE. */
struct class_source { char *name; int32_t file; struct list smap; int has_false_lines; };

/* The name of a class, which the caller must release, or NULL. An array has none. */
static char *name_of_class(jvmtiEnv *jvmti, jclass class)
{
    char *signature;
    if ((*jvmti)->GetClassSignature(jvmti, class, &signature, NULL))
        return NULL;
    size_t length = strlen(to_utf8(signature));
    if (length < 2 || *signature != 'L') {
        release(jvmti, signature);
        return NULL;
    }
    memmove(signature, signature + 1, length - 2);
    signature[length - 2] = '\0';
    return signature;
}

/* Adds the class's files, such as "java/util/HashMap.java", to `paths`. It takes over `name`. */
static struct class_source source_of_class(jvmtiEnv *jvmti, jclass class, char *name,
                                           struct list *paths)
{
    struct class_source source = {.name = name, .file = NONE};
    char *file, *smap;
    int is_kotlin = 0;
    if (!(*jvmti)->GetSourceFileName(jvmti, class, &file)) {
        const char *slash = strrchr(name, '/');
        source.file = paths->size;
        append(paths, name, slash ? slash + 1 - name : 0);
        append_string(paths, to_utf8(file));
        is_kotlin = strlen(file) > 3 && !strcmp(file + strlen(file) - 3, ".kt");
        release(jvmti, file);
    }
    if (!(*jvmti)->GetSourceDebugExtension(jvmti, class, &smap)) {
        read_smap(to_utf8(smap), &source.smap, paths);
        release(jvmti, smap);
    } else if (smaps.are_lost) {
        smap = lost_smap(name) ? strdup(lost_smap(name)) : NULL;
        source.has_false_lines = is_kotlin && !smap;
        if (smap)
            read_smap(to_utf8(smap), &source.smap, paths);
        free(smap);
    }
    return source;
}

static void free_class_source(jvmtiEnv *jvmti, struct class_source *source)
{
    release(jvmti, source->name);
    free(source->smap.bytes);
}

static int by_bytecode(const void *one, const void *other)
{
    const struct jvm_line *first = one, *second = other;
    int order = (first->start > second->start) - (first->start < second->start);
    return order ? order : (first->line < second->line) - (first->line > second->line);
}

/* Adds a method's lines in order of bytecode, and returns their number. One at least has its file. */
static uint32_t append_lines(jvmtiEnv *jvmti, jmethodID method, const struct class_source *source,
                             struct list *lines)
{
    size_t first = COUNT(struct jvm_line, *lines);
    jvmtiLineNumberEntry *table = NULL;
    jint count;
    if (source->file == NONE || source->has_false_lines ||
        (*jvmti)->GetLineNumberTable(jvmti, method, &count, &table))
        count = 0;
    if (!count)
        append(lines, &(struct jvm_line){0, 0, source->file}, sizeof(struct jvm_line));
    for (jint i = 0; i < count; i++) {
        struct jvm_line row = {table[i].start_location, table[i].line_number, source->file};
        translate_line(&source->smap, &row.line, &row.file);
        append(lines, &row, sizeof row);
    }
    release(jvmti, table);
    size_t added = COUNT(struct jvm_line, *lines) - first;
    if (added)
        qsort(ITEMS(struct jvm_line, *lines) + first, added, sizeof(struct jvm_line), by_bytecode);
    return added;
}

/* The row that holds a bytecode, of `count` rows that are not none. A method's entry is at -1. */
static struct jvm_line line_at(const struct jvm_line *rows, size_t count, jint bytecode)
{
    while (count > 1) {
        size_t half = count / 2;
        if ((int64_t)rows[half].start <= (bytecode < 0 ? 0 : bytecode))
            rows += half;
        count -= half;
    }
    return *rows;
}
