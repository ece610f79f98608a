/*
 * A growing list and a hash table. Neither reports a failed allocation to its caller: it becomes
 * `broken`, takes nothing more, and is checked once before its content is used.
 */
#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { NONE = -1 };

struct list { char *bytes; size_t size, room; int broken; };
#define ITEMS(type, list) ((type *)(list).bytes)
#define COUNT(type, list) ((list).size / sizeof(type))

static void append(struct list *list, const void *bytes, size_t size)
{
    if (!list->broken && size > list->room - list->size) {
        size_t room = 2 * (list->size + size);
        char *larger = realloc(list->bytes, room);
        list->broken = !larger;
        if (larger) {
            list->bytes = larger;
            list->room = room;
        }
    }
    if (!list->broken && size) {
        memcpy(list->bytes + list->size, bytes, size);
        list->size += size;
    }
}

/* Appends a string with its terminator. */
static void append_string(struct list *list, const char *text)
{
    append(list, text, strlen(text) + 1);
}

/* The string that begins at a byte of the list. */
static const char *string_at(const struct list *list, size_t start)
{
    return list->broken ? "" : list->bytes + start;
}

static uint64_t hash_of(const char *text)
{
    uint64_t hash = 0xCBF29CE484222325;
    while (*text)
        hash = (hash ^ (unsigned char)*text++) * 0x100000001B3;
    return hash;
}

/* Maps pairs of words to numbers that are not negative. It is never more than half full. */
struct slot { uint64_t key[2]; int32_t value, is_taken; };
struct table { struct slot *slots; size_t count, room; int broken; };

static struct slot *slot_for(const struct table *table, uint64_t first, uint64_t second)
{
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    for (size_t at = (first * golden_ratio + second) * golden_ratio >> 32;; at++) {
        struct slot *slot = &table->slots[at & (table->room - 1)];
        if (!slot->is_taken || (slot->key[0] == first && slot->key[1] == second))
            return slot;
    }
}

/* The value of a key, or NONE. */
static int32_t look_up(const struct table *table, uint64_t first, uint64_t second)
{
    const struct slot *slot = table->room ? slot_for(table, first, second) : NULL;
    return slot && slot->is_taken ? slot->value : NONE;
}

static void grow(struct table *table)
{
    struct table larger = {.count = table->count, .room = table->room ? 2 * table->room : 16};
    larger.slots = calloc(larger.room, sizeof *larger.slots);
    if (!larger.slots) {
        table->broken = 1;
        return;
    }
    for (size_t i = 0; i < table->room; i++)
        if (table->slots[i].is_taken)
            *slot_for(&larger, table->slots[i].key[0], table->slots[i].key[1]) = table->slots[i];
    free(table->slots);
    *table = larger;
}

static void put(struct table *table, uint64_t first, uint64_t second, int32_t value)
{
    if (!table->broken && 2 * table->count >= table->room)
        grow(table);
    if (!table->broken) {
        struct slot *slot = slot_for(table, first, second);
        table->count += !slot->is_taken;
        *slot = (struct slot){{first, second}, value, 1};
    }
}

static void clear(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
