/*
 * A JVMTI agent that writes a jitdump: compiled methods, their line numbers, and the VM's stubs.
 *
 *   java -agentpath:/path/to/agent.so[=FOLDER] -XX:+PreserveFramePointer ...
 *
 * The dump is FOLDER/jit-PID.dump; FOLDER defaults to $JITDUMPDIR, then to /tmp.
 * Each event reaches the file in one write, so a JVM that is killed leaves a sound dump.
 */
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <jvmti.h>
#include <jvmticmlr.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { MAGIC = 0x4A695444, CODE_LOAD = 0, DEBUG_INFO = 2, NAME_LIMIT = 2048 };

struct header { uint32_t magic, version, size, machine, padding, pid; uint64_t time, flags; };
struct prefix { uint32_t id, size; uint64_t time; };
struct load { struct prefix prefix; uint32_t pid, tid; uint64_t vma, address, size, index; };
struct debug_info { struct prefix prefix; uint64_t address, count; };
struct line_entry { uint64_t address; int32_t line, discriminator; };

/* The line entries of one piece of code, in the dump's encoding. */
struct lines { char *bytes; size_t size; uint64_t count; };

/* What is known of one Java method's source. */
struct source { jmethodID method; char file[NAME_LIMIT]; jvmtiLineNumberEntry *table; jint rows; };

extern const unsigned char __ehdr_start[] __attribute__((visibility("hidden")));

static pthread_mutex_t dump_lock = PTHREAD_MUTEX_INITIALIZER;
static int dump = -1;
static uint64_t next_index;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void write_code(uint64_t time, const char *name, const void *code, size_t size,
                       const struct lines *lines)
{
    size_t name_size = strlen(name) + 1;
    uint64_t address = (uintptr_t)code;
    struct debug_info info = {{DEBUG_INFO, sizeof info + lines->size, time}, address, lines->count};
    struct load load = {{CODE_LOAD, sizeof load + name_size + size, time},
                        getpid(), syscall(SYS_gettid), address, address, size, 0};
    struct iovec parts[] = {{&info, sizeof info}, {lines->bytes, lines->size},
                            {&load, sizeof load}, {(void *)name, name_size}, {(void *)code, size}};
    int first = lines->count ? 0 : 2;

    pthread_mutex_lock(&dump_lock);
    load.index = next_index++;
    if (dump >= 0 && writev(dump, parts + first, 5 - first) < 0) {
        fprintf(stderr, "jitinject agent: the dump ends here: %s\n", strerror(errno));
        close(dump);
        dump = -1;
    }
    pthread_mutex_unlock(&dump_lock);
}

static void release(jvmtiEnv *jvmti, void *memory)
{
    if (memory)
        (*jvmti)->Deallocate(jvmti, memory);
}

/* Stores the method's class as "java/util/HashMap", and returns the class or NULL. */
static jclass class_of(jvmtiEnv *jvmti, jmethodID method, char *name)
{
    jclass class = NULL;
    char *signature = NULL;
    name[0] = '\0';
    if ((*jvmti)->GetMethodDeclaringClass(jvmti, method, &class) ||
        (*jvmti)->GetClassSignature(jvmti, class, &signature, NULL))
        return NULL;
    snprintf(name, NAME_LIMIT, "%.*s", (int)strlen(signature) - 2, signature + 1);
    release(jvmti, signature);
    return class;
}

/* "java.util.HashMap.put". A signature in brackets would be garbled by perf's demangler. */
static void name_method(jvmtiEnv *jvmti, jmethodID method, char *name)
{
    char *own = NULL, *end = name;
    class_of(jvmti, method, name);
    for (; *end; end++)
        if (*end == '/')
            *end = '.';
    (*jvmti)->GetMethodName(jvmti, method, &own, NULL, NULL);
    snprintf(end, NAME_LIMIT - (end - name), ".%s", own ? own : "?");
    release(jvmti, own);
}

static void look_up_source(jvmtiEnv *jvmti, jmethodID method, struct source *source)
{
    char *file = NULL;
    release(jvmti, source->table);
    source->method = method;
    source->table = NULL;
    source->rows = 0;
    jclass class = class_of(jvmti, method, source->file);
    if (!class || (*jvmti)->GetSourceFileName(jvmti, class, &file))
        return;
    char *slash = strrchr(source->file, '/'), *base = slash ? slash + 1 : source->file;
    snprintf(base, NAME_LIMIT - (base - source->file), "%s", file);
    release(jvmti, file);
    (*jvmti)->GetLineNumberTable(jvmti, method, &source->rows, &source->table);
}

/* The line of a bytecode, or 0. A method's entry has the index -1. */
static int line_at(const struct source *source, jint bytecode)
{
    jlocation wanted = bytecode < 0 ? 0 : bytecode, best = -1;
    int line = 0;
    for (jint i = 0; i < source->rows; i++)
        if (best < source->table[i].start_location && source->table[i].start_location <= wanted) {
            best = source->table[i].start_location;
            line = source->table[i].line_number;
        }
    return line;
}

/*
 * HotSpot describes an instruction by the address of its *end*, so each entry starts where the
 * previous one pointed. Inlined code gets the line of the innermost method.
 */
static void collect_lines(jvmtiEnv *jvmti, const void *code,
                          const jvmtiCompiledMethodLoadInlineRecord *record, struct lines *lines)
{
    FILE *stream = open_memstream(&lines->bytes, &lines->size);
    struct source source = {0};
    struct line_entry entry = {(uintptr_t)code, -1, 0};
    if (!stream)
        return;
    for (jint i = 0; i < record->numpcs; i++) {
        const PCStackInfo *pc = &record->pcinfo[i];
        if (pc->numstackframes < 1)
            continue;
        int other_method = pc->methods[0] != source.method;
        if (other_method)
            look_up_source(jvmti, pc->methods[0], &source);
        int line = line_at(&source, pc->bcis[0]);
        if (other_method || line != entry.line) {
            entry.line = line;
            fwrite(&entry, sizeof entry, 1, stream);
            fwrite(source.file, strlen(source.file) + 1, 1, stream);
            lines->count++;
        }
        entry.address = (uintptr_t)pc->pc;
    }
    release(jvmti, source.table);
    if (fclose(stream))
        lines->count = 0;
}

static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID method, jint size, const void *code,
                              jint map_length, const jvmtiAddrLocationMap *map, const void *info)
{
    (void)map_length, (void)map;
    uint64_t time = now();
    char name[NAME_LIMIT];
    struct lines lines = {0};
    const jvmtiCompiledMethodLoadRecordHeader *record = info;
    while (record && record->kind != JVMTI_CMLR_INLINE_INFO)
        record = record->next;
    if (record)
        collect_lines(jvmti, code, (const void *)record, &lines);
    name_method(jvmti, method, name);
    write_code(time, name, code, size, &lines);
    free(lines.bytes);
}

static void JNICALL on_stub(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
    (void)jvmti;
    write_code(now(), name, code, size, &(struct lines){0});
}

/* Creates the dump and maps it executable: that mapping is how a recording learns its path. */
static int open_dump(const char *folder)
{
    char path[PATH_MAX];
    uint16_t machine = ((const Elf32_Ehdr *)__ehdr_start)->e_machine;
    if (!folder || !*folder)
        folder = getenv("JITDUMPDIR");
    snprintf(path, sizeof path, "%s/jit-%d.dump", folder && *folder ? folder : "/tmp", getpid());
    unlink(path);
    dump = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct header header = {MAGIC, 1, sizeof header, machine, 0, getpid(), now(), 0};
    if (dump >= 0 &&
        mmap(NULL, sizeof header, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) != MAP_FAILED &&
        write(dump, &header, sizeof header) == sizeof header)
        return 0;
    fprintf(stderr, "jitinject agent: cannot write and map %s: %s\n", path, strerror(errno));
    if (dump >= 0)
        close(dump);
    dump = -1;
    return -1;
}

/* Returns the environment, or NULL if there is nothing to do. The program runs either way. */
static jvmtiEnv *start(JavaVM *vm, const char *folder)
{
    jvmtiEnv *jvmti;
    jvmtiCapabilities needs = {.can_generate_compiled_method_load_events = 1,
                               .can_get_source_file_name = 1,
                               .can_get_line_numbers = 1};
    jvmtiEventCallbacks callbacks = {.CompiledMethodLoad = on_method,
                                     .DynamicCodeGenerated = on_stub};
    if (dump >= 0 || (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_0) || open_dump(folder))
        return NULL;
    if ((*jvmti)->AddCapabilities(jvmti, &needs) ||
        (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks)) {
        fprintf(stderr, "jitinject agent: this JVM does not report compiled code\n");
        return NULL;
    }
    (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_COMPILED_METHOD_LOAD, NULL);
    (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_DYNAMIC_CODE_GENERATED, NULL);
    return jvmti;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    start(vm, options);
    return JNI_OK;
}

/* In a running JVM, first ask for the code that is already there. */
JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    jvmtiEnv *jvmti = start(vm, options);
    if (jvmti) {
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
    }
    return dump >= 0 ? JNI_OK : JNI_ERR;
}
