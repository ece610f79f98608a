/*
 * The methods of a class, each with its jmethodID and with HotSpot's `Method`.
 *
 * Up to Java 25 a jmethodID points at its `Method`. Later it is a mere number, which the class keeps
 * in a table. Java 8 takes quadratic time to make jmethodIDs (JDK-8062116), so none are asked for
 * there: each entry of the class's own array of methods serves as one.
 */
#pragma once
#include <jvmti.h>

#include "hotspot.h"

enum { LAST_JAVA_WITH_SLOW_IDS = 8, LAST_JAVA_WITH_METHOD_POINTERS = 25 };

static struct {
    int are_known, need_klass;
    struct field const_method, bytecode_size, number, constants, holder;
    struct field klass_offset, array, ids, array_length, array_items;
    uint64_t const_method_header;
    jobject unsafe;
    jmethodID get_long;
} method_layout;

struct method { jmethodID id; const char *address; };

static void learn_methods(void)
{
    method_layout.const_method = field_of("Method", "_constMethod");
    method_layout.bytecode_size = field_of("ConstMethod", "_code_size");
    method_layout.number = field_of("ConstMethod", "_method_idnum");
    method_layout.constants = field_of("ConstMethod", "_constants");
    method_layout.holder = field_of("ConstantPool", "_pool_holder");
    method_layout.const_method_header = size_of("ConstMethod");
    method_layout.klass_offset = field_of("java_lang_Class", "_klass_offset");
    method_layout.array = field_of("InstanceKlass", "_methods");
    method_layout.ids = field_of("InstanceKlass", "_methods_jmethod_ids");
    method_layout.array_length = field_of("Array<int> Array<Method*>", "_length");
    method_layout.array_items = field_of("Array<Method*>", "_data _data[0]");
    method_layout.need_klass =
        hotspot.java <= LAST_JAVA_WITH_SLOW_IDS || hotspot.java > LAST_JAVA_WITH_METHOD_POINTERS;
    int knows_klass = method_layout.klass_offset.address && method_layout.array.size && method_layout.ids.size &&
                      method_layout.array_length.size && method_layout.array_items.offset &&
                      method_layout.number.size == 2 && method_layout.constants.size && method_layout.holder.size;
    method_layout.are_known = hotspot.java && method_layout.const_method.size && method_layout.const_method_header &&
                        method_layout.bytecode_size.size == 2 && (knows_klass || !method_layout.need_klass);
}

/* A class's object holds the address of its `Klass`. Only Unsafe reads that safely, as it moves. */
static int find_unsafe(JNIEnv *jni)
{
    if (!method_layout.need_klass || method_layout.unsafe)
        return 1;
    const char *name = hotspot.java < 9 ? "sun/misc/Unsafe" : "jdk/internal/misc/Unsafe";
    jclass class = (*jni)->FindClass(jni, name);
    if (class)
        method_layout.get_long = (*jni)->GetMethodID(jni, class, "getLong", "(Ljava/lang/Object;J)J");
    jobject unsafe = method_layout.get_long ? (*jni)->AllocObject(jni, class) : NULL;
    (*jni)->ExceptionClear(jni);
    method_layout.unsafe = unsafe ? (*jni)->NewGlobalRef(jni, unsafe) : NULL;
    return method_layout.unsafe != NULL;
}

/* The `Klass` of a class that is no array, where it is needed to list its methods; or NULL. */
static const char *klass_of_class(JNIEnv *jni, jclass class)
{
    if (!method_layout.unsafe || (*jni)->ExceptionCheck(jni))
        return NULL;
    jlong offset = *(const int *)method_layout.klass_offset.address;
    jlong klass = (*jni)->CallLongMethod(jni, method_layout.unsafe, method_layout.get_long, class, offset);
    if (!(*jni)->ExceptionCheck(jni))
        return (const char *)(uintptr_t)klass;
    (*jni)->ExceptionClear(jni); /* The thread's stack is nearly full. */
    return NULL;
}

/* The same for the class of a method, on a Java whose own list of methods is slow. */
static const char *klass_of_method(jmethodID id)
{
    if (!method_layout.are_known || hotspot.java > LAST_JAVA_WITH_SLOW_IDS || !*(const char **)id)
        return NULL;
    const char *constant_part = pointer_in(*(const char **)id, method_layout.const_method);
    return pointer_in(pointer_in(constant_part, method_layout.constants), method_layout.holder);
}

/* What tells a method from all others, whichever jmethodID stands for it. */
static uintptr_t identity_of(jmethodID id)
{
    int has_several = method_layout.are_known && hotspot.java <= LAST_JAVA_WITH_SLOW_IDS;
    return has_several ? *(const uintptr_t *)id : (uintptr_t)id;
}

static void append_methods_of_klass(const char *klass, struct list *found)
{
    const char *array = pointer_in(klass, method_layout.array);
    const char *const *items = (const void *)(array + method_layout.array_items.offset);
    const uintptr_t *ids = (const void *)pointer_in(klass, method_layout.ids); /* after their number */
    for (int64_t i = 0; array && i < number_in(array, method_layout.array_length); i++) {
        struct method method = {(jmethodID)&items[i], items[i]};
        if (hotspot.java > LAST_JAVA_WITH_SLOW_IDS) {
            uint16_t number = number_in(pointer_in(items[i], method_layout.const_method), method_layout.number);
            method.id = ids && number < ids[0] ? (jmethodID)ids[1 + number] : NULL;
        }
        if (method.id)
            append(found, &method, sizeof method);
    }
}

/* Returns a list of `struct method`. It is empty for a class that is not prepared yet. */
static struct list methods_of(jvmtiEnv *jvmti, jclass class, const char *klass)
{
    struct list found = {0};
    jint count = 0, status = 0;
    jmethodID *ids = NULL;
    if ((*jvmti)->GetClassStatus(jvmti, class, &status) || !(status & JVMTI_CLASS_STATUS_PREPARED))
        return found;
    if ((!klass || hotspot.java > LAST_JAVA_WITH_SLOW_IDS) &&
        (*jvmti)->GetClassMethods(jvmti, class, &count, &ids))
        return found;
    int are_pointers = method_layout.are_known && hotspot.java <= LAST_JAVA_WITH_METHOD_POINTERS;
    if (klass)
        append_methods_of_klass(klass, &found);
    for (jint i = 0; !klass && i < count; i++) {
        struct method method = {ids[i], are_pointers && ids[i] ? *(const char **)ids[i] : NULL};
        append(&found, &method, sizeof method);
    }
    (*jvmti)->Deallocate(jvmti, (unsigned char *)ids);
    return found;
}

/* Fills in where a method and its bytecode lie. The caller must hold a reference to its class. */
static void locate_method(const char *address, struct jvm_method *entry)
{
    const char *constant_part = pointer_in(address, method_layout.const_method);
    entry->address = (uintptr_t)address;
    entry->bytecode = (uintptr_t)constant_part + method_layout.const_method_header;
    entry->size = (uint16_t)number_in(constant_part, method_layout.bytecode_size);
}
