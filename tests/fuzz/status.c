/* What jobs write: the status file, the marks, and the excerpts that are cut from their files. */
#include "cache/jobs/marks.h"
#include "remote/files/excerpt.h"
#include "tests/fuzz/fuzz.h"

static void check_last_record(const char *text)
{
    g_autofree char *record = excerpt_last_record(text);
    if (!record)
        return;
    g_autoptr(json_t) json = json_loads(record, JSON_DECODE_INT_AS_REAL, NULL);
    g_assert_true(json_is_object(json) && !strchr(record, '\n'));

    g_autofree char *torn = g_strconcat(text, "\n{\"half\": ", NULL);
    g_autofree char *same = excerpt_last_record(torn);
    g_assert_cmpstr(same, ==, record);
}

/* A file that is read while it grows gives the first of its marks, and no others. */
static void check_marks(const char *text, size_t length)
{
    g_autoptr(GPtrArray) marks = marks_parse(text, length);
    g_autoptr(GPtrArray) early = marks_parse(text, length / 2);
    g_assert_cmpuint(early->len, <=, marks->len);
    for (guint i = 0; i < marks->len; i++) {
        const Mark *mark = marks->pdata[i], *seen = i < early->len ? early->pdata[i] : mark;
        g_assert_true(mark->task >= -1 && mark->restart >= 0 && mark->time >= 0);
        g_assert_true(seen->kind == mark->kind && seen->time == mark->time);
        g_assert_cmpstr(seen->detail, ==, mark->detail);
    }
}

static void check_excerpt(void *path, void *value, void *left)
{
    const GString *text = ((const Excerpt *)value)->text;
    g_assert_cmpuint(strlen(text->str), ==, text->len);
    g_assert_cmpuint(text->len, <=, *(size_t *)left);
    *(size_t *)left -= text->len;
    check_last_record(text->str);
}

void fuzz_status(const char *text, size_t length)
{
    check_last_record(text);
    check_marks(text, length);
    g_autoptr(GHashTable) excerpts = excerpt_parse(text, length);
    if (excerpts)
        g_hash_table_foreach(excerpts, check_excerpt, &length);
}
