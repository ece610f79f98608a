/* Lists the methods of classes, so that the unwinder can name the interpreter's frames. */
#pragma once
#include "dump_file.h"
#include "hotspot.h"
#include "sources.h"

static void write_methods(uint64_t time, const struct list *methods, const struct list *lines,
                          const struct list *text)
{
    if (!methods->size || methods->broken || lines->broken || text->broken)
        return;
    struct jvm_methods record = {
        {JVM_METHODS, sizeof record + methods->size + lines->size + text->size, time},
        COUNT(struct jvm_method, *methods),
        COUNT(struct jvm_line, *lines)};
    struct iovec parts[] = {{&record, sizeof record},
                            {methods->bytes, methods->size},
                            {lines->bytes, lines->size},
                            {text->bytes, text->size}};
    write_records(parts, sizeof parts / sizeof *parts, NULL);
}

/*
 * The record's text begins with the name of the class. Each method has its own name there, and
 * then its descriptor if it is overloaded, or else an empty string.
 */
static void list_class(jvmtiEnv *jvmti, JNIEnv *jni, jclass class, uint64_t time)
{
    char *name = name_of_class(jvmti, class);
    if (!name)
        return;
    struct list methods = {0}, lines = {0}, text = {0};
    append_string(&text, name);
    struct class_source source = source_of_class(jvmti, class, name, &text);
    struct members members = members_of(jvmti, class, klass_of_class(jni, class));
    for (jint i = 0; i < members.count; i++) {
        const struct member *member = &members.items[i];
        struct jvm_method entry = {.name = text.size, .first_line = COUNT(struct jvm_line, lines)};
        if (!member->method.address)
            continue;
        locate_method(member->method.address, &entry);
        entry.lines = append_lines(jvmti, member->method.id, &source, &lines);
        append_string(&text, member->name);
        append_string(&text, member->is_overloaded ? member->descriptor : "");
        append(&methods, &entry, sizeof entry);
    }
    write_methods(time, &methods, &lines, &text);
    free_members(jvmti, members);
    free_class_source(jvmti, &source);
    free(methods.bytes);
    free(lines.bytes);
    free(text.bytes);
}

/* The references to the classes are local ones, which end with the call from the JVM. */
static void list_loaded_classes(jvmtiEnv *jvmti, JNIEnv *jni)
{
    jint count;
    jclass *classes;
    if ((*jvmti)->GetLoadedClasses(jvmti, &count, &classes))
        return;
    for (jint i = 0; i < count && dump_is_open(); i++)
        list_class(jvmti, jni, classes[i], now());
    release(jvmti, classes);
}
