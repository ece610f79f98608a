/*
 * A JVMTI agent that writes down what the JVM reports, as text and without any interpretation.
 *
 *   code TIME ADDRESS SIZE NAME
 *   pc ADDRESS CLASS METHOD LINE CLASS METHOD LINE ...       innermost first
 */
#include <jvmti.h>
#include <jvmticmlr.h>
#include <stdio.h>
#include <time.h>

static FILE *log_file;

static void begin(const void *code, jint size, const char *name)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    flockfile(log_file);
    fprintf(log_file, "code %ld%09ld %lu %d %s\n", now.tv_sec, now.tv_nsec, (long)code, size, name);
}

static void frame(jvmtiEnv *jvmti, jmethodID method, jint bytecode)
{
    jclass class;
    char *owner = "?", *name = "?";
    jvmtiLineNumberEntry *table, best = {-1, 0};
    jint rows = 0;
    if (!(*jvmti)->GetMethodDeclaringClass(jvmti, method, &class))
        (*jvmti)->GetClassSignature(jvmti, class, &owner, NULL);
    (*jvmti)->GetMethodName(jvmti, method, &name, NULL, NULL);
    (*jvmti)->GetLineNumberTable(jvmti, method, &rows, &table);
    for (jint i = 0; i < rows; i++)
        if (table[i].start_location > best.start_location &&
            table[i].start_location <= (bytecode < 0 ? 0 : bytecode))
            best = table[i];
    fprintf(log_file, " %s %s %d", owner, name, best.line_number);
}

static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID method, jint size, const void *code,
                              jint length, const jvmtiAddrLocationMap *map, const void *info)
{
    const jvmtiCompiledMethodLoadInlineRecord *record = info;
    begin(code, size, "method");
    for (jint i = 0; record && i < record->numpcs; i++) {
        fprintf(log_file, "pc %lu", (long)record->pcinfo[i].pc);
        for (jint j = 0; j < record->pcinfo[i].numstackframes; j++)
            frame(jvmti, record->pcinfo[i].methods[j], record->pcinfo[i].bcis[j]);
        fputc('\n', log_file);
    }
    funlockfile(log_file);
}

static void JNICALL on_stub(jvmtiEnv *jvmti, const char *name, const void *code, jint size)
{
    begin(code, size, "stub");
    funlockfile(log_file);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *path, void *reserved)
{
    jvmtiEnv *jvmti;
    jvmtiCapabilities needs = {.can_generate_compiled_method_load_events = 1, .can_get_line_numbers = 1};
    jvmtiEventCallbacks callbacks = {.CompiledMethodLoad = on_method, .DynamicCodeGenerated = on_stub};
    log_file = fopen(path, "w");
    return (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_0) ||
           (*jvmti)->AddCapabilities(jvmti, &needs) ||
           (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks) ||
           (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_COMPILED_METHOD_LOAD, NULL) ||
           (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_DYNAMIC_CODE_GENERATED, NULL);
}
