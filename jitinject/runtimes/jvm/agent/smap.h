/*
 * Reads a class's SMAP (JSR 45). Kotlin gives the code of inline functions made-up line numbers
 * past the end of the file, and the SMAP says which lines of which files they stand for:
 *
 *     SMAP                 *S Kotlin      the stratum that the third line names
 *     Hot.kt               *F             its files: "+ ID NAME" and a path, or "ID NAME"
 *     Kotlin               *L             its lines: "2#1,3:15" maps 15..17 to 2..4 of file 1
 */
#pragma once
#include "containers.h"

/* `count` source lines from `source` on became `step` lines each, from `start` on. */
struct line_range { int64_t start, step, count, source; int32_t file; };

/* Cuts the next line off a text. Returns NULL at its end. */
static char *next_line(char **text)
{
    char *line = *text, *end = line + strcspn(line, "\r\n");
    if (!*line)
        return NULL;
    *text = end + strspn(end, "\r\n");
    *end = '\0';
    return line;
}

/* Reads `mark`, unless that is 0, and a number. Returns `otherwise` if they are not there. */
static int64_t next_number(char **text, char mark, int64_t otherwise)
{
    if (mark && **text != mark)
        return otherwise;
    char *digits = *text + (mark != 0);
    int64_t number = 0;
    for (*text = digits; **text >= '0' && **text <= '9' && *text - digits < 9; ++*text)
        number = 10 * number + (**text - '0');
    return *text == digits ? otherwise : number;
}

/* Kotlin's "path" is the name of a class, so only its folder is taken. */
static void read_file(char *line, char **rest, struct table *files, struct list *paths)
{
    const char *path = *line == '+' ? next_line(rest) : NULL;
    const char *slash = path ? strrchr(path, '/') : NULL;
    line += strspn(line, "+ ");
    put(files, next_number(&line, 0, NONE), 0, paths->size);
    line += strspn(line, " ");
    if (slash && !strchr(line, '/'))
        append(paths, path, slash + 1 - path);
    append_string(paths, line);
}

static void read_range(char *line, int64_t *file, const struct table *files, struct list *ranges)
{
    struct line_range range;
    range.source = next_number(&line, 0, NONE);
    *file = next_number(&line, '#', *file);
    range.count = next_number(&line, ',', 1);
    range.start = next_number(&line, ':', NONE);
    range.step = next_number(&line, ',', 1);
    range.file = look_up(files, *file, 0);
    if (range.source > 0 && range.start > 0 && range.step && range.count && range.file != NONE)
        append(ranges, &range, sizeof range);
}

static int by_start(const void *one, const void *other)
{
    int64_t distance =
        ((const struct line_range *)one)->start - ((const struct line_range *)other)->start;
    return (distance > 0) - (distance < 0);
}

/* Adds the default stratum to `ranges`, whose files are places in `paths`. It cuts up `text`. */
static void read_smap(char *text, struct list *ranges, struct list *paths)
{
    const char *magic = next_line(&text);
    const char *stratum = next_line(&text) ? next_line(&text) : NULL;
    if (!stratum || strcmp(magic, "SMAP"))
        return;
    struct table files = {0};
    int64_t file = 0;
    int is_wanted = 0;
    char section = 0;
    for (char *line; (line = next_line(&text));) {
        if (*line == '*') {
            section = line[1];
            if (section == 'S')
                is_wanted = !strcmp(line + 2 + strspn(line + 2, " "), stratum);
        } else if (is_wanted && section == 'F') {
            read_file(line, &text, &files, paths);
        } else if (is_wanted && section == 'L') {
            read_range(line, &file, &files, ranges);
        }
    }
    clear(&files);
    if (ranges->size)
        qsort(ranges->bytes, COUNT(struct line_range, *ranges), sizeof(struct line_range), by_start);
}

/* Replaces a line of the class by its line and file in the source, if a range has it. */
static void translate_line(const struct list *ranges, uint32_t *line, int32_t *file)
{
    const struct line_range *all = ITEMS(struct line_range, *ranges);
    size_t after = 0;
    for (size_t end = COUNT(struct line_range, *ranges); after < end;) {
        size_t middle = (after + end) / 2;
        if (all[middle].start <= *line)
            after = middle + 1;
        else
            end = middle;
    }
    const struct line_range *range = after ? &all[after - 1] : NULL;
    if (range && (*line - range->start) / range->step < range->count) {
        *line = range->source + (*line - range->start) / range->step;
        *file = range->file;
    }
}
