/*
 * The dump's file. Each event reaches it in one write, so a JVM that is killed leaves a sound dump.
 * Whatever goes wrong with the file ends the dump, and the program runs on.
 */
#pragma once
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "records.h"

extern const unsigned char __ehdr_start[] __attribute__((visibility("hidden")));

static pthread_mutex_t dump_lock = PTHREAD_MUTEX_INITIALIZER;
static struct { int fd; struct stat identity; void *marker; uint64_t size, loads; uint32_t flaws; }
    dump = {.fd = -1, .marker = MAP_FAILED};

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Calling fstat by name would tie the agent to glibc 2.33, which many containers lack. */
static int status_of(int fd, struct stat *status)
{
#if defined __x86_64__ || defined __aarch64__
    return syscall(SYS_fstat, fd, status);
#else
    return fstat(fd, status);
#endif
}

/* Lets go of the file. `is_ours` is false if the descriptor has become another file's. */
static void end_dump(int is_ours)
{
    if (is_ours)
        close(dump.fd);
    if (dump.marker != MAP_FAILED)
        munmap(dump.marker, sizeof(struct header));
    dump.fd = -1;
    dump.marker = MAP_FAILED;
}

/* Ends a dump that was removed, which would fill the disk unseen, or closed by the program. */
static int check_dump(void)
{
    struct stat status;
    if (dump.fd < 0)
        return 0;
    if (status_of(dump.fd, &status) || status.st_dev != dump.identity.st_dev ||
        status.st_ino != dump.identity.st_ino)
        end_dump(0);
    else if (!status.st_nlink)
        end_dump(1);
    return dump.fd >= 0;
}

static int dump_is_open(void)
{
    pthread_mutex_lock(&dump_lock);
    int is_open = check_dump();
    pthread_mutex_unlock(&dump_lock);
    return is_open;
}

/* Returns 0 or an error number. It stays within the limit on file sizes, which kills by a signal. */
static int write_whole(struct iovec *parts, int count)
{
    struct rlimit limit;
    uint64_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;
    if (size > INT_MAX || (!getrlimit(RLIMIT_FSIZE, &limit) && dump.size + size > limit.rlim_cur))
        return EFBIG;
    for (uint64_t left = size; left;) {
        ssize_t done = writev(dump.fd, parts, count);
        if (done < 0 && errno == EINTR)
            continue;
        if (done <= 0)
            return done ? errno : ENOSPC;
        left -= done;
        for (; count && (size_t)done >= parts->iov_len; parts++, count--)
            done -= parts->iov_len;
        if (count)
            *parts = (struct iovec){(char *)parts->iov_base + done, parts->iov_len - done};
    }
    dump.size += size;
    return 0;
}

/* Cuts off the half-written event, and notes in the header that the rest is missing. */
static void give_up(int error)
{
    uint32_t flaws = dump.flaws | ENDED_EARLY;
    int is_tidy = !ftruncate(dump.fd, dump.size);
    is_tidy &= pwrite(dump.fd, &flaws, sizeof flaws, offsetof(struct header, padding)) > 0;
    fprintf(stderr, "jitinject agent: the dump %s here, and later code will have no names: %s\n",
            is_tidy ? "ends" : "breaks off", strerror(error));
    end_dump(1);
}

/* Writes the records of one event. A `load` among them gets its index here. */
static void write_records(struct iovec *parts, int count, struct load *load)
{
    pthread_mutex_lock(&dump_lock);
    if (load)
        load->index = dump.loads++;
    int error = check_dump() ? write_whole(parts, count) : 0;
    if (error)
        give_up(error);
    pthread_mutex_unlock(&dump_lock);
}

static int create_dump(const char *path, uint32_t flaws)
{
    uint16_t machine = ((const Elf32_Ehdr *)__ehdr_start)->e_machine;
    struct header header = {MAGIC, 1, sizeof header, machine, flaws, getpid(), now(), 0};
    unlink(path);
    dump.fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (dump.fd < 0)
        return errno;
    dump.size = 0;
    dump.flaws = flaws;
    int error = status_of(dump.fd, &dump.identity) ? errno : 0;
    if (error || (error = write_whole(&(struct iovec){&header, sizeof header}, 1))) {
        unlink(path);
        end_dump(1);
        return error;
    }
    /* This mapping tells a recording the path. A noexec mount refuses it, and the name must do. */
    dump.marker = mmap(NULL, sizeof header, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump.fd, 0);
    return 0;
}

/*
 * `record` makes a folder PARENT/jitinject-dumps-DEVICE-*, and removes it at its end. A JVM may
 * inherit our option later, and then has nothing to write. But if PARENT is on another device, the
 * JVM is in a container, and writes there. Returns NULL for nowhere.
 */
static const char *unless_removed(const char *folder, char parent[PATH_MAX])
{
    static const char mark[] = "/jitinject-dumps-";
    const char *name = strrchr(folder, '/');
    if (!name || strncmp(name, mark, sizeof mark - 1) || !access(folder, F_OK))
        return folder;
    uint64_t device = 0;
    for (const char *digit = name + sizeof mark - 1; *digit >= '0' && *digit <= '9'; digit++)
        device = 10 * device + *digit - '0';
    snprintf(parent, PATH_MAX, "%.*s", (int)(name - folder), folder);
    struct stat status;
    int fd = open(parent, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    int is_another = !status_of(fd, &status) && status.st_dev != device;
    close(fd);
    return is_another ? parent : NULL;
}

/* Begins a dump, and returns whether that worked. */
static int open_dump(const char *folder, uint32_t flaws)
{
    char path[PATH_MAX], parent[PATH_MAX];
    if (!folder || !*folder)
        folder = getenv("JITDUMPDIR");
    if (!folder || !*folder)
        folder = "/tmp";
    if (!(folder = unless_removed(folder, parent)))
        return 0;
    int length = snprintf(path, sizeof path, "%s/jit-%d.dump", folder, getpid());
    pthread_mutex_lock(&dump_lock);
    int error = length < (int)sizeof path ? create_dump(path, flaws) : ENAMETOOLONG;
    pthread_mutex_unlock(&dump_lock);
    if (error)
        fprintf(stderr, "jitinject agent: cannot write %s: %s\n", path, strerror(error));
    return !error;
}
