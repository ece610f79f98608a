/*
 * A JVMTI agent that writes a jitdump: compiled methods with their lines and inlined frames, and
 * the VM's stubs.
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
#include <search.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { MAGIC = 0x4A695444, CODE_LOAD = 0, DEBUG_INFO = 2, INLINED_FRAMES = 827346260 };
enum { NONE = -1, NAME_LIMIT = 2048 };
enum { FLAWS_MARK = 0x4A564D00, NO_FRAME_POINTERS = 1, INEXACT_LINES = 2 };

struct header { uint32_t magic, version, size, machine, padding, pid; uint64_t time, flags; };
struct prefix { uint32_t id, size; uint64_t time; };
struct load { struct prefix prefix; uint32_t pid, tid; uint64_t vma, address, size, index; };
struct debug_info { struct prefix prefix; uint64_t address, count; };
struct line_entry { uint64_t address; int32_t line, discriminator; };
struct inlined_frames { struct prefix prefix; uint64_t address, offsets, positions, strings; };
struct offset { uint32_t offset, position; };
struct position { int32_t caller, name, file; uint32_t first_line, first_column, line, column; };

/* Items of one kind. After a failed allocation it is `broken`, and takes no more. */
struct list { char *bytes; size_t size, room; uint64_t count; int broken; };
#define ITEMS(type, list) ((type *)(list).bytes)

/* One Java method of a compilation: two of its strings, where the second begins, and its lines. */
struct source { jmethodID method; int32_t name, file; size_t file_at; jvmtiLineNumberEntry *table; jint rows; };

/* Links the positions that have one caller. */
struct callees { int32_t first, next; };

/* What goes with a piece of code. All but `sources` and `callees` are in the dump's encoding. */
struct description { struct list lines, offsets, positions, strings, sources, callees; };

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

/* Appends bytes; `items` is how many items they complete. */
static void append(struct list *list, const void *bytes, size_t size, int items)
{
    if (!list->broken && list->size + size > list->room) {
        char *larger = realloc(list->bytes, list->room = 2 * (list->size + size));
        if (larger)
            list->bytes = larger;
        list->broken = !larger;
    }
    if (!list->broken) {
        memcpy(list->bytes + list->size, bytes, size);
        list->size += size;
        list->count += items;
    }
}

static int is_broken(const struct description *about)
{
    return about->lines.broken || about->offsets.broken || about->positions.broken ||
           about->strings.broken || about->sources.broken || about->callees.broken;
}

static void write_code(uint64_t time, const char *name, const void *code, size_t size,
                       const struct description *about)
{
    const struct list *lines = &about->lines, *offsets = &about->offsets;
    const struct list *positions = &about->positions, *strings = &about->strings;
    size_t name_size = strlen(name) + 1, tables = offsets->size + positions->size + strings->size;
    uint64_t address = (uintptr_t)code;
    struct inlined_frames frames = {{INLINED_FRAMES, sizeof frames + tables, time},
                                    address, offsets->count, positions->count, strings->count};
    struct debug_info info = {{DEBUG_INFO, sizeof info + lines->size, time}, address, lines->count};
    struct load load = {{CODE_LOAD, sizeof load + name_size + size, time},
                        getpid(), syscall(SYS_gettid), address, address, size, 0};
    struct iovec parts[] = {{&frames, offsets->count ? sizeof frames : 0},
                            {offsets->bytes, offsets->size},
                            {positions->bytes, positions->size},
                            {strings->bytes, strings->size},
                            {&info, lines->count ? sizeof info : 0},
                            {lines->bytes, lines->size},
                            {&load, sizeof load},
                            {(void *)name, name_size},
                            {(void *)code, size}};

    pthread_mutex_lock(&dump_lock);
    load.index = next_index++;
    if (dump >= 0 && writev(dump, parts, sizeof parts / sizeof *parts) < 0) {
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

struct overload { jmethodID method; int overloaded; };

static int by_method(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(jmethodID));
}

/* Notes for each method of a class whether another has its name. */
static void note_overloads(jvmtiEnv *jvmti, jclass class, void **overloads)
{
    jint count;
    jmethodID *methods;
    if ((*jvmti)->GetClassMethods(jvmti, class, &count, &methods))
        return;
    char **names = calloc(count, sizeof *names);
    for (jint i = 0; names && i < count; i++)
        (*jvmti)->GetMethodName(jvmti, methods[i], &names[i], NULL, NULL);
    for (jint i = 0; names && i < count; i++) {
        struct overload *overload = calloc(1, sizeof *overload), **kept;
        if (!overload)
            break;
        overload->method = methods[i];
        for (jint j = 0; names[i] && j < count && !overload->overloaded; j++)
            overload->overloaded = j != i && names[j] && !strcmp(names[i], names[j]);
        if (!(kept = tsearch(overload, overloads, by_method)) || *kept != overload)
            free(overload);
    }
    for (jint i = 0; names && i < count; i++)
        release(jvmti, names[i]);
    free(names);
    release(jvmti, methods);
}

static int is_overloaded(jvmtiEnv *jvmti, jclass class, jmethodID method)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *overloads;
    pthread_mutex_lock(&lock);
    if (!tfind(&method, &overloads, by_method))
        note_overloads(jvmti, class, &overloads);
    struct overload **found = tfind(&method, &overloads, by_method);
    int overloaded = found && (*found)->overloaded;
    pthread_mutex_unlock(&lock);
    return overloaded;
}

/* Among inlined frames an overloaded method has its descriptor: "Ljava/lang/Math;max(II)I". */
static void name_frame(jvmtiEnv *jvmti, jmethodID method, char *name)
{
    char owner[NAME_LIMIT], *own = NULL, *descriptor = NULL;
    jclass class = class_of(jvmti, method, owner);
    if (class && is_overloaded(jvmti, class, method) &&
        !(*jvmti)->GetMethodName(jvmti, method, &own, &descriptor, NULL))
        snprintf(name, NAME_LIMIT, "L%.1000s;%.200s%.800s", owner, own, descriptor);
    else
        name_method(jvmti, method, name);
    release(jvmti, own);
    release(jvmti, descriptor);
}

/* Stores "java/util/HashMap.java", and returns whether the class names its source. */
static int name_file(jvmtiEnv *jvmti, jmethodID method, char *path)
{
    char *file = NULL;
    jclass class = class_of(jvmti, method, path);
    if (!class || (*jvmti)->GetSourceFileName(jvmti, class, &file))
        return 0;
    char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
    snprintf(base, NAME_LIMIT - (base - path), "%s", file);
    release(jvmti, file);
    return 1;
}

/* Each method is looked up once for a compilation. */
static struct source source_of(jvmtiEnv *jvmti, jmethodID method, struct description *about)
{
    for (uint64_t i = about->sources.count; i--;)
        if (ITEMS(struct source, about->sources)[i].method == method)
            return ITEMS(struct source, about->sources)[i];
    char text[NAME_LIMIT];
    struct source source = {.method = method, .name = about->strings.count, .file = NONE};
    name_frame(jvmti, method, text);
    append(&about->strings, text, strlen(text) + 1, 1);
    source.file_at = about->strings.size - 1; /* an empty string */
    if (name_file(jvmti, method, text)) {
        source.file = about->strings.count;
        source.file_at = about->strings.size;
        append(&about->strings, text, strlen(text) + 1, 1);
        (*jvmti)->GetLineNumberTable(jvmti, method, &source.rows, &source.table);
    }
    append(&about->sources, &source, sizeof source, 1);
    return source;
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

/* The number of a position, which is added if it is new. Position 0 heads those without a caller. */
static int32_t position_of(struct description *about, int32_t caller, struct source source, int line)
{
    if (is_broken(about))
        return NONE;
    struct callees *callees = ITEMS(struct callees, about->callees);
    struct position *known = ITEMS(struct position, about->positions);
    struct position position = {caller, source.name, source.file, 0, 0, line, 0};
    int32_t number = about->positions.count, head = caller == NONE ? 0 : caller;
    struct callees links = {NONE, number ? callees[head].first : NONE};
    for (int32_t other = links.next; other != NONE; other = callees[other].next)
        if (!memcmp(&known[other], &position, sizeof position))
            return other;
    if (number)
        callees[head].first = number;
    append(&about->positions, &position, sizeof position, 1);
    append(&about->callees, &links, sizeof links, 1);
    return number;
}

/*
 * HotSpot describes an instruction by the address of its *end*, so each entry starts where the
 * previous one pointed. A line entry is that of the innermost method. What follows the last
 * instruction described, such as stubs, is the method's own, without a line: position 0.
 */
static void describe(jvmtiEnv *jvmti, jmethodID method, const char *code,
                     const jvmtiCompiledMethodLoadInlineRecord *record, struct description *about)
{
    struct offset offset = {0, NONE};
    struct line_entry entry = {0, NONE, 0};
    jmethodID innermost = NULL;
    position_of(about, NONE, source_of(jvmti, method, about), 0);
    for (jint i = 0; record && i < record->numpcs; i++) {
        const PCStackInfo *pc = &record->pcinfo[i];
        struct source source = {0};
        int32_t position = NONE, line = 0;
        for (jint frame = pc->numstackframes; frame-- > 0;) {
            source = source_of(jvmti, pc->methods[frame], about);
            line = line_at(&source, pc->bcis[frame]);
            position = position_of(about, position, source, line);
        }
        if (position == NONE || is_broken(about))
            continue;
        if ((uint32_t)position != offset.position) {
            offset.position = position;
            append(&about->offsets, &offset, sizeof offset, 1);
        }
        if (source.method != innermost || line != entry.line) {
            const char *file = about->strings.bytes + source.file_at;
            entry = (struct line_entry){(uintptr_t)code + offset.offset, line, 0};
            innermost = source.method;
            append(&about->lines, &entry, sizeof entry, 0);
            append(&about->lines, file, strlen(file) + 1, 1);
        }
        offset.offset = (const char *)pc->pc - code;
    }
    offset.position = 0;
    append(&about->offsets, &offset, sizeof offset, 1);
}

static void forget(jvmtiEnv *jvmti, struct description *about)
{
    struct list lists[] = {about->lines,   about->offsets, about->positions,
                           about->strings, about->sources, about->callees};
    for (uint64_t i = 0; i < about->sources.count; i++)
        release(jvmti, ITEMS(struct source, about->sources)[i].table);
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        free(lists[i].bytes);
}

static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID method, jint size, const void *code,
                              jint map_length, const jvmtiAddrLocationMap *map, const void *info)
{
    (void)map_length, (void)map;
    uint64_t time = now();
    char name[NAME_LIMIT];
    struct description about = {0};
    const jvmtiCompiledMethodLoadRecordHeader *record = info;
    while (record && record->kind != JVMTI_CMLR_INLINE_INFO)
        record = record->next;
    describe(jvmti, method, code, (const void *)record, &about);
    name_method(jvmti, method, name);
    write_code(time, name, code, size, is_broken(&about) ? &(struct description){0} : &about);
    forget(jvmti, &about);
}

static void JNICALL on_stub(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
    (void)jvmti;
    write_code(now(), name, code, size, &(struct description){0});
}

/* HotSpot describes its own structures for debuggers. Other JVMs lack these symbols. */
#define FROM_HOTSPOT __attribute__((weak)) extern
FROM_HOTSPOT char *gHotSpotVMStructs, *gHotSpotVMTypes;
FROM_HOTSPOT uint64_t gHotSpotVMStructEntryArrayStride, gHotSpotVMStructEntryTypeNameOffset,
    gHotSpotVMStructEntryFieldNameOffset, gHotSpotVMStructEntryOffsetOffset,
    gHotSpotVMStructEntryAddressOffset, gHotSpotVMTypeEntryArrayStride,
    gHotSpotVMTypeEntryTypeNameOffset, gHotSpotVMTypeEntrySizeOffset;
#define AT(type, base, offset) (*(type *)((base) + (offset)))

static int is_flag_type(const char *name)
{
    return !strcmp(name, "JVMFlag") || !strcmp(name, "Flag"); /* the second before Java 11 */
}

/* The description of one field of the type of flags, or NULL. */
static char *flag_field(const char *name)
{
    char *type, *entry = gHotSpotVMStructs;
    for (; (type = AT(char *, entry, gHotSpotVMStructEntryTypeNameOffset));
         entry += gHotSpotVMStructEntryArrayStride)
        if (is_flag_type(type) && !strcmp(AT(char *, entry, gHotSpotVMStructEntryFieldNameOffset), name))
            return entry;
    return NULL;
}

static uint64_t flag_size(void)
{
    char *type, *entry = gHotSpotVMTypes;
    for (; (type = AT(char *, entry, gHotSpotVMTypeEntryTypeNameOffset));
         entry += gHotSpotVMTypeEntryArrayStride)
        if (is_flag_type(type))
            return AT(uint64_t, entry, gHotSpotVMTypeEntrySizeOffset);
    return 0;
}

/* Whether a boolean flag is known to be off. JVMTI has no call for that. */
static int is_off(const char *wanted)
{
    if (!&gHotSpotVMStructs || !&gHotSpotVMTypes)
        return 0;
    char *table = flag_field("flags"), *count = flag_field("numFlags");
    char *name = flag_field("_name"), *value = flag_field("_addr");
    uint64_t size = flag_size();
    if (!table || !count || !name || !value || !size)
        return 0;
    char *flag = *AT(char **, table, gHotSpotVMStructEntryAddressOffset);
    for (size_t left = *AT(size_t *, count, gHotSpotVMStructEntryAddressOffset); left--; flag += size) {
        char *own = AT(char *, flag, AT(uint64_t, name, gHotSpotVMStructEntryOffsetOffset));
        if (own && !strcmp(own, wanted))
            return !*AT(char *, flag, AT(uint64_t, value, gHotSpotVMStructEntryOffsetOffset));
    }
    return 0;
}

/* For the header's padding. What is compiled once the agent is there has exact positions. */
static uint32_t flaws(int attached)
{
    uint32_t found = FLAWS_MARK;
    if (is_off("PreserveFramePointer"))
        found |= NO_FRAME_POINTERS;
    if (attached && is_off("DebugNonSafepoints"))
        found |= INEXACT_LINES;
    return found;
}

/*
 * Creates the dump and maps it executable: that mapping is how a recording learns its path.
 * A noexec mount refuses it, and the dump is then found by its name.
 */
static int open_dump(const char *folder, int attached)
{
    char path[PATH_MAX];
    uint16_t machine = ((const Elf32_Ehdr *)__ehdr_start)->e_machine;
    if (!folder || !*folder)
        folder = getenv("JITDUMPDIR");
    snprintf(path, sizeof path, "%s/jit-%d.dump", folder && *folder ? folder : "/tmp", getpid());
    unlink(path);
    dump = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct header header = {MAGIC, 1, sizeof header, machine, flaws(attached), getpid(), now(), 0};
    if (dump >= 0 && write(dump, &header, sizeof header) == sizeof header) {
        mmap(NULL, sizeof header, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
        return 0;
    }
    fprintf(stderr, "jitinject agent: cannot write %s: %s\n", path, strerror(errno));
    if (dump >= 0)
        close(dump);
    dump = -1;
    return -1;
}

/* Returns the environment, or NULL if there is nothing to do. The program runs either way. */
static jvmtiEnv *start(JavaVM *vm, const char *folder, int attached)
{
    jvmtiEnv *jvmti;
    jvmtiCapabilities needs = {.can_generate_compiled_method_load_events = 1,
                               .can_get_source_file_name = 1,
                               .can_get_line_numbers = 1};
    jvmtiEventCallbacks callbacks = {.CompiledMethodLoad = on_method,
                                     .DynamicCodeGenerated = on_stub};
    if (dump >= 0 || (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_0) ||
        open_dump(folder, attached))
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
    start(vm, options, 0);
    return JNI_OK;
}

/* In a running JVM, first ask for the code that is already there. */
JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    jvmtiEnv *jvmti = start(vm, options, 1);
    if (jvmti) {
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
        (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
    }
    return dump >= 0 ? JNI_OK : JNI_ERR;
}
