/* Sends excerpt.sh, which picks the lines on the cluster, and parses its answer. */
#include "remote/files/excerpt.h"

#include "remote/base/text.h"
#include "remote/files/turns.h"

#include <errno.h>
#include <string.h>

extern const char excerpt_sh[];

enum {
    TIMEOUT_MS = 60 * 1000,
    MAX_OUTPUT = 48 << 20,
};

typedef struct {
    ExcerptDone done;
    void *data;
} Call;

static Turns turns;

static void excerpt_free(void *data)
{
    Excerpt *excerpt = data;
    g_string_free(excerpt->text, TRUE);
    g_free(excerpt);
}

static void append_line(GString *text, const char *line, const char *end)
{
    for (; line < end; line++)
        if (*line)
            g_string_append_c(text, *line);
    g_string_append_c(text, '\n');
}

GHashTable *excerpt_parse(const char *text, size_t length)
{
    g_autoptr(GHashTable) excerpts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, excerpt_free);
    Excerpt *current = NULL;

    for (const char *line = text, *end = NULL; length && (end = memchr(line, '\n', length));
         length -= (size_t)(end + 1 - line), line = end + 1) {
        if (*line == 'E')
            return g_steal_pointer(&excerpts);
        if (*line == '|' && current) {
            append_line(current->text, line + 1, end);
        } else if (*line == '@' && current) {
            g_autofree char *digits = g_strndup(line + 1, (gsize)(end - line - 1));
            current->mtime = g_ascii_strtoll(digits, NULL, 10);
        } else if (end - line > 2 && line[1] == ' ') {
            current = g_new(Excerpt, 1);
            *current = (Excerpt){.skipped = *line == 'S', .cut = *line == 'C', .text = g_string_new(NULL)};
            char *path = g_strdelimit(g_strndup(line + 2, (gsize)(end - line - 2)), "\001", '\n');
            g_hash_table_replace(excerpts, path, current);
        }
    }
    return NULL;
}

static void on_reply(const LinkReply *reply, void *data)
{
    g_autofree Call *call = data;
    gsize length = 0;
    const char *text = g_bytes_get_data(reply->out, &length);
    g_autoptr(GHashTable) excerpts = reply->error ? NULL : excerpt_parse(text, length);

    call->done(excerpts ? 0 : reply->error ? reply->error : -EIO, excerpts, call->data);
}

void excerpt_read(Link *link, const ExcerptOrder *order, GPtrArray *paths, ExcerptDone done, void *data)
{
    g_autoptr(GPtrArray) args = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    const gint64 numbers[] = {order->lines, order->bytes, order->line_bytes, order->window, order->seconds};
    GString *list = g_string_new(NULL);

    g_ptr_array_add(args, g_strdup(order->tag ? order->tag : ""));
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        g_ptr_array_add(args, g_strdup_printf("%" G_GINT64_FORMAT, numbers[i]));
    for (guint i = 0; i < paths->len; i++) {
        char *path = paths->pdata[i];
        if (*path != '/' || !g_hash_table_add(listed, path))
            continue;
        if (i < order->required)
            g_ptr_array_add(args, g_strdup(path));
        g_string_append_len(list, path, (gssize)strlen(path) + 1);
    }
    g_ptr_array_add(args, NULL);

    g_autoptr(GBytes) payload = g_string_free_to_bytes(list);
    LinkRequest request = {
        .lane = LANE_FILES,
        .script = excerpt_sh,
        .args = (const char *const *)args->pdata,
        .payload = payload,
        .timeout_ms = TIMEOUT_MS,
        .max_output = MAX_OUTPUT,
        .slow = true,
    };
    turns_request(&turns, link, &request, on_reply, g_memdup(&(Call){done, data}, sizeof(Call)));
}

/* Python writes NaN and Infinity bare, and a diverged run's last record is the one that matters. */
static char *without_nan(const char *line)
{
    static const char *const words[] = {"NaN", "-Infinity", "Infinity"};
    GString *out = g_string_new(NULL);
    bool quoted = false;

    for (const char *at = line; *at;) {
        size_t word = 0;
        for (size_t i = 0; !quoted && !word && i < G_N_ELEMENTS(words); i++)
            word = strncmp(at, words[i], strlen(words[i])) == 0 ? strlen(words[i]) : 0;
        size_t length = word ? word : at[0] == '\\' && at[1] ? 2 : 1;
        quoted ^= *at == '"';
        g_string_append_len(out, word ? "null" : at, word ? -1 : (gssize)length);
        at += length;
    }
    return g_string_free(out, FALSE);
}

char *excerpt_last_record(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (guint i = g_strv_length(lines); i-- > 0;) {
        g_autofree char *line = without_nan(g_strstrip(lines[i]));
        g_autoptr(json_t) record = json_loads(line, JSON_DECODE_INT_AS_REAL, NULL);
        if (json_is_object(record))
            return g_steal_pointer(&line);
    }
    return NULL;
}
