#include "cache/jobs/marks.h"

#include <stdbool.h>
#include <string.h>

enum {
    MAX_LINE = 4096
};

static const char *const kinds[] = {
    [MARK_START] = "start",
    [MARK_EXIT] = "exit",
    [MARK_RETRY] = "retry",
    [MARK_CHECKPOINT] = "checkpoint",
};

static void mark_free(void *data)
{
    Mark *mark = data;
    g_free(mark->detail);
    g_free(mark);
}

static bool parse_number(const char *text, guint64 max, guint64 *out)
{
    return g_ascii_string_to_unsigned(text, 10, 0, max, out, NULL);
}

static Mark *mark_parse(const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 5);
    if (g_strv_length(words) < 4)
        return NULL;

    size_t kind = 0;
    while (kind < G_N_ELEMENTS(kinds) && !g_str_equal(kinds[kind], words[0]))
        kind++;
    bool in_array = !g_str_equal(words[1], "-");
    const char *detail = words[4] ? words[4] : "";
    g_autofree char *status = g_strndup(detail, strcspn(detail, " "));
    guint64 task = 0, restart = 0, time = 0;
    if (kind == G_N_ELEMENTS(kinds) || (in_array && !parse_number(words[1], G_MAXINT, &task)) ||
        !parse_number(words[2], G_MAXINT, &restart) || !parse_number(words[3], G_MAXINT64, &time) ||
        (kind == MARK_EXIT && !parse_number(status, 255, NULL)))
        return NULL;

    Mark *mark = g_new(Mark, 1);
    *mark = (Mark){(MarkKind)kind, in_array ? (int)task : -1, (int)restart, (gint64)time, g_strdup(detail)};
    if (kind == MARK_EXIT && detail[strlen(status)])
        mark->highlight = mark->detail + strlen(status) + 1;
    return mark;
}

GPtrArray *marks_parse(const char *text, size_t length)
{
    GPtrArray *marks = g_ptr_array_new_with_free_func(mark_free);
    const char *newline;
    while (length && (newline = memchr(text, '\n', length))) {
        size_t size = newline - text;
        /* Appends that race on NFS leave runs of NUL. */
        if (size <= MAX_LINE && !memchr(text, '\0', size)) {
            g_autofree char *line = g_strndup(text, size);
            Mark *mark = mark_parse(line);
            if (mark)
                g_ptr_array_add(marks, mark);
        }
        text += size + 1;
        length -= size + 1;
    }
    return marks;
}
