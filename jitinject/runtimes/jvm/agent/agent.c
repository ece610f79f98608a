/*
 * A JVMTI agent that writes a jitdump: compiled methods with their lines, inlined frames and frame
 * sizes, the VM's stubs, and the methods of each class.
 *
 *   java -agentpath:/path/to/agent.so[=FOLDER] ...
 *
 * The dump is FOLDER/jit-PID.dump; FOLDER defaults to $JITDUMPDIR, then to /tmp.
 *
 * This file has the entry points and the events, and the headers beside it have one job each.
 * The agent is copied into containers, so it calls only what both musl and an old glibc have.
 */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <jvmti.h>
#include <jvmticmlr.h>
#include <pthread.h>

#include "classes.h"
#include "compilations.h"
#include "dump_file.h"
#include "hotspot.h"
#include "redefinitions.h"

#if defined __x86_64__ || defined __aarch64__
enum { CAN_UNWIND = 1 };
#else
enum { CAN_UNWIND = 0 };
#endif

/* Made once, and kept for as long as the JVM lives. */
static jvmtiEnv *environment;

static void write_code(uint64_t time, int kind, const char *name, const void *code, size_t size,
                       const struct compilation *it)
{
    uint64_t address = (uintptr_t)code;
    struct jvm_frame frame = {.prefix = {JVM_FRAME, sizeof frame, time}, address, kind};
    int has_frame = describe_frame(&frame, code, &size);
    size_t name_size = strlen(name) + 1;
    struct inlined_frames inlined = {
        {INLINED_FRAMES, sizeof inlined + it->offsets.size + it->positions.size + it->strings.size,
         time},
        address, COUNT(struct offset, it->offsets), COUNT(struct position, it->positions),
        it->string_count};
    struct debug_info info = {{DEBUG_INFO, sizeof info + it->line_entries.size, time},
                              address, it->line_count};
    struct load load = {{CODE_LOAD, sizeof load + name_size + size, time},
                        getpid(), syscall(SYS_gettid), address, address, size, 0};
    struct iovec parts[] = {{&frame, has_frame ? sizeof frame : 0},
                            {&inlined, inlined.offsets ? sizeof inlined : 0},
                            {it->offsets.bytes, it->offsets.size},
                            {it->positions.bytes, it->positions.size},
                            {it->strings.bytes, it->strings.size},
                            {&info, info.count ? sizeof info : 0},
                            {it->line_entries.bytes, it->line_entries.size},
                            {&load, sizeof load},
                            {(void *)name, name_size},
                            {(void *)code, size}};
    write_records(parts, sizeof parts / sizeof *parts, &load);
}

/*
 * The JVM reports a method from a queue, after it has begun to run. If it lies where older code
 * was freed, its first samples would get that code's name. The same queue has reported the freeing
 * before, so a load is dated back to the last such report, by no more than LONGEST_DELAY.
 */
enum { LONGEST_DELAY = 250 * 1000 * 1000 };
static uint64_t last_freed;

static void JNICALL on_freed(jvmtiEnv *jvmti, jmethodID method, const void *code)
{
    (void)jvmti, (void)method, (void)code;
    __atomic_store_n(&last_freed, now(), __ATOMIC_RELAXED);
}

static uint64_t time_of_load(void)
{
    uint64_t freed = __atomic_load_n(&last_freed, __ATOMIC_RELAXED), time = now();
    return !freed ? time : time - freed > LONGEST_DELAY ? time - LONGEST_DELAY : freed;
}

static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID method, jint size, const void *code,
                              jint map_length, const jvmtiAddrLocationMap *map, const void *info)
{
    (void)map_length, (void)map;
    uint64_t time = time_of_load();
    if (size <= 0 || !dump_is_open())
        return;
    const jvmtiCompiledMethodLoadRecordHeader *record = info;
    while (record && record->kind != JVMTI_CMLR_INLINE_INFO)
        record = record->next;
    struct compilation it = {0};
    describe_compilation(&it, jvmti, method, code, (const void *)record);
    /* Once the JVM is shutting down, it tells no more names. */
    if (it.name.size && !it.name.broken)
        write_code(time, COMPILED_METHOD, it.name.bytes, code, size,
                   is_broken(&it) ? &(struct compilation){0} : &it);
    free_compilation(jvmti, &it);
}

static void JNICALL on_stub(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
    (void)jvmti;
    if (name && size > 0)
        write_code(now(), strcmp(name, "Interpreter") ? STUB : INTERPRETER, name, code, size,
                   &(struct compilation){0});
}

static void JNICALL on_class(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread, jclass class)
{
    (void)thread;
    if (dump_is_open())
        list_class(jvmti, jni, class, now());
}

static void switch_on(jvmtiEvent event)
{
    (*environment)->SetEventNotificationMode(environment, JVMTI_ENABLE, event, NULL);
}

/* Classes can be listed once the JVM is live. */
static void JNICALL on_live(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread)
{
    (void)thread;
    JavaVM *vm;
    if (CAN_UNWIND && method_layout.are_known && find_unsafe(jni) && !(*jni)->GetJavaVM(jni, &vm)) {
        watch_redefinitions(vm, jvmti);
        switch_on(JVMTI_EVENT_CLASS_PREPARE);
        list_loaded_classes(jvmti, jni);
    }
}

/* Returns an environment with our capabilities and callbacks, or NULL. */
static jvmtiEnv *new_environment(JavaVM *vm)
{
    jvmtiEnv *jvmti;
    jvmtiCapabilities needed = {.can_generate_compiled_method_load_events = 1};
    jvmtiCapabilities wanted[] = {{.can_get_source_file_name = 1},
                                  {.can_get_line_numbers = 1},
                                  {.can_get_source_debug_extension = 1}};
    jvmtiEventCallbacks callbacks = {.VMInit = on_live,
                                     .ClassPrepare = on_class,
                                     .CompiledMethodLoad = on_method,
                                     .CompiledMethodUnload = on_freed,
                                     .DynamicCodeGenerated = on_stub};
    if ((*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_0))
        return NULL;
    if ((*jvmti)->AddCapabilities(jvmti, &needed) ||
        (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks)) {
        (*jvmti)->DisposeEnvironment(jvmti);
        return NULL;
    }
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
        (*jvmti)->AddCapabilities(jvmti, &wanted[i]);
    learn_layouts(jvmti);
    learn_methods();
    return jvmti;
}

/* What is compiled once the agent is there has exact positions. */
static uint32_t flaws(int came_late)
{
    uint32_t found = FLAWS_MARK;
    if (flag_is_off("PreserveFramePointer"))
        found |= NO_FRAME_POINTERS;
    if (came_late && flag_is_off("DebugNonSafepoints"))
        found |= INEXACT_LINES;
    if (CAN_UNWIND && !(hotspot.knows_frames && method_layout.are_known))
        found |= UNKNOWN_LAYOUT;
    return found;
}

/* Begins a dump, and returns whether that worked. The program runs either way. */
static int start(JavaVM *vm, const char *folder, int attached)
{
    static int came_late;
    if (!environment) {
        environment = new_environment(vm);
        came_late = attached;
        if (attached)
            read_lost_smaps(folder);
    }
    if (!environment) {
        fprintf(stderr, "jitinject agent: this JVM does not report compiled code\n");
        return 0;
    }
    if (!open_dump(folder, flaws(came_late)))
        return 0;
    __atomic_store_n(&last_freed, 0, __ATOMIC_RELAXED); /* No load is older than its dump. */
    switch_on(JVMTI_EVENT_COMPILED_METHOD_UNLOAD);
    switch_on(JVMTI_EVENT_COMPILED_METHOD_LOAD);
    switch_on(JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
    return 1;
}

/*
 * The JVM starts below a frame with a large buffer that it never uses. The kernel stops copying a
 * stack at such a page, but no longer once it has been read.
 */
static void read_callers_pages(void)
{
    enum { POPULATE_READ = 22, CALLERS_SIZE = 256 << 10 }; /* from Linux 5.14 on; it cannot fault */
    uintptr_t size = sysconf(_SC_PAGESIZE), page = (uintptr_t)__builtin_frame_address(0) & -size;
    for (uintptr_t end = page + CALLERS_SIZE; page < end; page += size)
        if (madvise((void *)page, size, POPULATE_READ))
            break;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    read_callers_pages();
    if (!dump_is_open() && start(vm, options, 0))
        switch_on(JVMTI_EVENT_VM_INIT);
    return JNI_OK;
}

/*
 * Asks a running JVM for what is already there; again, if the last dump is gone. The JVM unloads an
 * agent that answers with an error, so the library is linked to stay, with its callbacks.
 */
JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    if (dump_is_open())
        return JNI_OK;
    if (!start(vm, options, 1))
        return JNI_ERR;
    (*environment)->GenerateEvents(environment, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
    (*environment)->GenerateEvents(environment, JVMTI_EVENT_COMPILED_METHOD_LOAD);
    JNIEnv *jni;
    if (!(*vm)->GetEnv(vm, (void **)&jni, JNI_VERSION_1_6))
        on_live(environment, jni, NULL);
    return JNI_OK;
}
