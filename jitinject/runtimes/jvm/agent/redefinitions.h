/*
 * Lists a class again when another agent has redefined it, which gives it new methods.
 *
 * No event says so, and those that come before would slow the loading of every class. But HotSpot
 * has one table of JVMTI's functions for all agents, in which two are wrapped.
 */
#pragma once
#include "classes.h"

static struct {
    JavaVM *vm;
    jvmtiEnv *ours;
    jvmtiError(JNICALL *redefine)(jvmtiEnv *, jint, const jvmtiClassDefinition *);
    jvmtiError(JNICALL *retransform)(jvmtiEnv *, jint, const jclass *);
} wrapped;

static void list_again(jclass class, uint64_t time)
{
    JNIEnv *jni;
    if (dump_is_open() && !(*wrapped.vm)->GetEnv(wrapped.vm, (void **)&jni, JNI_VERSION_1_6))
        list_class(wrapped.ours, jni, class, time);
}

static jvmtiError JNICALL redefine(jvmtiEnv *jvmti, jint count, const jvmtiClassDefinition *classes)
{
    uint64_t time = now(); /* The new methods may run before the call returns. */
    jvmtiError error = wrapped.redefine(jvmti, count, classes);
    for (jint i = 0; !error && i < count; i++)
        list_again(classes[i].klass, time);
    return error;
}

static jvmtiError JNICALL retransform(jvmtiEnv *jvmti, jint count, const jclass *classes)
{
    uint64_t time = now();
    jvmtiError error = wrapped.retransform(jvmti, count, classes);
    for (jint i = 0; !error && i < count; i++)
        list_again(classes[i], time);
    return error;
}

/* Whether the kernel can copy a byte there, where a store of our own could crash. */
static int is_writable(void *place)
{
    int ends[2];
    if (syscall(SYS_pipe2, ends, O_CLOEXEC))
        return 0;
    int may = write(ends[1], place, 1) == 1 && read(ends[0], place, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return may;
}

static void watch_redefinitions(JavaVM *vm, jvmtiEnv *jvmti)
{
    struct jvmtiInterface_1_ *functions = (struct jvmtiInterface_1_ *)*jvmti;
    if (wrapped.ours || !is_writable(&functions->RedefineClasses) ||
        !is_writable(&functions->RetransformClasses))
        return;
    wrapped.vm = vm;
    wrapped.ours = jvmti;
    wrapped.redefine = functions->RedefineClasses;
    wrapped.retransform = functions->RetransformClasses;
    __atomic_store_n(&functions->RedefineClasses, redefine, __ATOMIC_RELEASE);
    __atomic_store_n(&functions->RetransformClasses, retransform, __ATOMIC_RELEASE);
}
