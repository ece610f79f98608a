/* The names of classes and methods, in UTF-8. */
#pragma once
#include <jvmti.h>
#include <pthread.h>

#include "containers.h"
#include "methods.h"

enum { MOST_REMEMBERED = 1 << 17 }; /* Twice the methods that a class can have. It takes 6 MB. */

static void release(jvmtiEnv *jvmti, void *memory)
{
    if (memory)
        (*jvmti)->Deallocate(jvmti, memory);
}

/*
 * Turns JVMTI's "modified UTF-8" into UTF-8, in place. It writes a character above U+FFFF as two
 * surrogates, and NUL as two bytes. NUL and lone surrogates become question marks.
 */
static char *to_utf8(char *text)
{
    unsigned char *from = (unsigned char *)text, *to = from;
    while (*from) {
        int is_surrogate = from[0] == 0xED && from[1] >= 0xA0 && from[2];
        if (is_surrogate && from[1] < 0xB0 && from[3] == 0xED && from[4] >= 0xB0 && from[5]) {
            uint32_t high = (from[1] & 0x0F) << 6 | (from[2] & 0x3F);
            uint32_t code = 0x10000 + (high << 10 | (from[4] & 0x0F) << 6 | (from[5] & 0x3F));
            *to++ = 0xF0 | code >> 18;
            for (int shift = 12; shift >= 0; shift -= 6)
                *to++ = 0x80 | (code >> shift & 0x3F);
            from += 6;
        } else if (is_surrogate || (from[0] == 0xC0 && from[1] == 0x80)) {
            from += is_surrogate ? 3 : 2;
            *to++ = '?';
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
    return text;
}

/*
 * Appends "java.util.HashMap.put", given the class as "java/util/HashMap". With a `descriptor` it
 * is "Ljava/lang/Math;max(II)I": parameters after the dotted name would be garbled by perf.
 */
static void append_method_name(struct list *text, const char *class, const char *method,
                               const char *descriptor)
{
    size_t start = text->size;
    append(text, "L", descriptor != NULL);
    append(text, class, strlen(class));
    for (size_t i = start; !descriptor && i < text->size; i++)
        if (text->bytes[i] == '/')
            text->bytes[i] = '.';
    append(text, descriptor ? ";" : ".", 1);
    append(text, method, strlen(method));
    append_string(text, descriptor ? descriptor : "");
}

struct member { struct method method; char *name, *descriptor; int is_overloaded; };
struct members { struct member *items; jint count; };

static int by_name(const void *one, const void *other)
{
    return strcmp(((const struct member *)one)->name, ((const struct member *)other)->name);
}

/* The methods of a class; none if it is not prepared yet. */
static struct members members_of(jvmtiEnv *jvmti, jclass class, const char *klass)
{
    struct list methods = methods_of(jvmti, class, klass);
    size_t count = COUNT(struct method, methods);
    struct members members = {calloc(count, sizeof *members.items), 0};
    for (size_t i = 0; members.items && i < count; i++) {
        struct method method = ITEMS(struct method, methods)[i];
        char *name, *descriptor;
        if (!(*jvmti)->GetMethodName(jvmti, method.id, &name, &descriptor, NULL))
            members.items[members.count++] =
                (struct member){method, to_utf8(name), to_utf8(descriptor), 0};
    }
    free(methods.bytes);
    if (members.count)
        qsort(members.items, members.count, sizeof *members.items, by_name);
    for (jint i = 1; i < members.count; i++)
        if (!by_name(&members.items[i - 1], &members.items[i]))
            members.items[i - 1].is_overloaded = members.items[i].is_overloaded = 1;
    return members;
}

static void free_members(jvmtiEnv *jvmti, struct members members)
{
    for (jint i = 0; i < members.count; i++) {
        release(jvmti, members.items[i].name);
        release(jvmti, members.items[i].descriptor);
    }
    free(members.items);
}

static pthread_mutex_t overloads_lock = PTHREAD_MUTEX_INITIALIZER;
static struct table overloads;

/* The table is emptied when it is full, since nothing tells us which classes were unloaded. */
static void remember_overloads(struct members members)
{
    pthread_mutex_lock(&overloads_lock);
    if (overloads.broken || overloads.count + members.count > MOST_REMEMBERED)
        clear(&overloads);
    for (jint i = 0; i < members.count; i++)
        put(&overloads, identity_of(members.items[i].method.id), 0, members.items[i].is_overloaded);
    pthread_mutex_unlock(&overloads_lock);
}

/* Whether another method of the class has the same name. No lock is held while the JVM is asked. */
static int is_overloaded(jvmtiEnv *jvmti, jclass class, jmethodID method)
{
    pthread_mutex_lock(&overloads_lock);
    int answer = look_up(&overloads, identity_of(method), 0);
    pthread_mutex_unlock(&overloads_lock);
    if (answer == NONE) {
        struct members members = members_of(jvmti, class, klass_of_method(method));
        remember_overloads(members);
        for (jint i = 0; i < members.count; i++)
            if (identity_of(members.items[i].method.id) == identity_of(method))
                answer = members.items[i].is_overloaded;
        free_members(jvmti, members);
    }
    return answer > 0;
}
