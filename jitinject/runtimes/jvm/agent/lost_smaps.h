/*
 * A JVM keeps a class's SMAP only if an agent has asked for that beforehand. So jitinject reads them
 * from the class files before it attaches, and leaves them in FOLDER/jit-PID.smaps: for each class
 * its name and its SMAP, which may be empty, both ended by a zero.
 */
#pragma once
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "containers.h"

/* It is filled before the first event, and never changes. */
static struct { int are_lost; struct list text; struct table places; } smaps;

static void read_lost_smaps(const char *folder)
{
    char path[PATH_MAX], piece[4096];
    smaps.are_lost = 1;
    snprintf(path, sizeof path, "%s/jit-%d.smaps", folder ? folder : "", getpid());
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return;
    for (ssize_t size; smaps.text.size < INT32_MAX / 2 && (size = read(fd, piece, sizeof piece)) > 0;)
        append(&smaps.text, piece, size);
    close(fd);
    size_t end = smaps.text.size;
    append(&smaps.text, "\0", 2);
    for (size_t at = 0; !smaps.text.broken && at < end;) {
        const char *name = smaps.text.bytes + at, *smap = name + strlen(name) + 1;
        put(&smaps.places, hash_of(name), 0, at);
        at = smap + strlen(smap) + 1 - smaps.text.bytes;
    }
}

/* Returns NULL if the class's file was not found. */
static const char *lost_smap(const char *class)
{
    int32_t at = look_up(&smaps.places, hash_of(class), 0);
    int is_there = at != NONE && !strcmp(smaps.text.bytes + at, class);
    return is_there ? smaps.text.bytes + at + strlen(class) + 1 : NULL;
}
