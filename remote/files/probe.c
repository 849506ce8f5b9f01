/* Builds the request for probe.sh, and judges from its answer how each file has changed. */
#include "remote/files/probe.h"

#include "remote/base/words.h"
#include "remote/base/work.h"
#include "remote/files/pack.h"

#include <errno.h>
#include <string.h>
#include <zlib.h>

extern const char probe_sh[];

enum {
    ANCHOR = 1024,
    MAX_PIECES = 3,
    MAX_LINE = 128,
    /* Rounding the tail to a page, both anchors, and the lines between them. */
    FILE_OVERHEAD = 4096 + 2 * ANCHOR + 512,
};

typedef struct {
    FileState *known;
    size_t count, length, max_output;
    char *nonce;
    const Pack *pack;
    void (*done)(const ProbeReply *reply, void *data);
    void *data;
} Probe;

typedef struct {
    const char *at, *end, *nonce;
} Reader;

typedef struct {
    guint64 offset;
    const char *bytes;
    size_t size;
} Piece;

static char *read_line(Reader *reader)
{
    if (reader->at == reader->end)
        return NULL;
    const char *newline = memchr(reader->at, '\n', MIN(reader->end - reader->at, MAX_LINE));
    if (!newline)
        return NULL;
    char *line = g_strndup(reader->at, newline - reader->at);
    reader->at = newline + 1;
    return line;
}

static bool parse_size(const char *text, guint64 *out)
{
    return g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT64, out, NULL);
}

/* False if no piece comes next. One that could not be read is empty. */
static bool read_piece(Reader *reader, Piece *piece)
{
    Reader ahead = *reader;
    g_autofree char *line = read_line(&ahead);
    guint64 offset;
    if (!line || !g_str_has_prefix(line, "piece ") || !parse_size(line + strlen("piece "), &offset))
        return false;
    const char *bytes = ahead.at;
    const char *end = memmem(bytes, ahead.end - bytes, ahead.nonce, strlen(ahead.nonce));
    if (!end)
        return false;
    ahead.at = end + strlen(ahead.nonce);
    g_autofree char *status = read_line(&ahead);
    *piece = (Piece){offset, bytes, g_strcmp0(status, "0") == 0 ? end - bytes : 0};
    *reader = ahead;
    return true;
}

/* The checksum of the anchor that ends at `end`. */
static bool sum_anchor(const Piece *pieces, size_t count, guint64 end, guint32 *sum)
{
    guint64 start = end - MIN(end, ANCHOR);
    for (const Piece *piece = pieces; piece < pieces + count; piece++)
        if (piece->offset <= start && end <= piece->offset + piece->size) {
            *sum = crc32_z(0, (const Bytef *)piece->bytes + (start - piece->offset), end - start);
            return true;
        }
    return false;
}

static bool sum_anchors(const Piece *pieces, size_t count, FileState *state)
{
    return sum_anchor(pieces, count, MIN(state->size, ANCHOR), &state->head) &&
           sum_anchor(pieces, count, state->size, &state->seam);
}

static bool parse_state(const char *line, FileState *state)
{
    *state = (FileState){.denied = g_str_equal(line, "denied") || g_str_has_prefix(line, "closed ")};
    if (g_str_equal(line, "missing") || g_str_equal(line, "denied"))
        return true;
    g_auto(GStrv) words = g_strsplit(line, " ", 0);
    if (g_strv_length(words) != 3 || !parse_size(words[1], &state->size))
        return false;
    const char *colon = strchr(words[2], ':');
    if (!colon || g_strlcpy(state->stamp, words[2], sizeof state->stamp) >= sizeof state->stamp)
        return false;
    state->exists = true;
    state->mtime = g_ascii_strtoll(colon + 1, NULL, 10);
    return true;
}

static FileChange judge_change(const FileState *old, const FileState *now, const Piece *pieces, size_t count)
{
    if (old->size == 0)
        return FILE_CONTINUED;
    bool same_inode = strncmp(old->stamp, now->stamp, strcspn(old->stamp, ":") + 1) == 0;
    if (!same_inode || now->size < old->size || now->denied != old->denied)
        return FILE_REWRITTEN;
    FileState again = *old;
    if (old->anchored && count &&
        (!sum_anchors(pieces, count, &again) || again.head != old->head || again.seam != old->seam))
        return FILE_REWRITTEN;
    return now->size > old->size || g_str_equal(old->stamp, now->stamp) ? FILE_CONTINUED : FILE_TOUCHED;
}

static bool read_answer(Reader *reader, GBytes *whole, const FileState *old, FileAnswer *answer)
{
    g_autofree char *line = read_line(reader);
    FileState *now = &answer->state;
    answer->change = FILE_UNCLEAR;
    if (!line || !parse_state(line, now))
        return g_strcmp0(line, "failed") == 0;

    Piece pieces[MAX_PIECES];
    size_t count = 0;
    while (count < MAX_PIECES && read_piece(reader, &pieces[count]))
        count++;
    if (count) {
        if (pieces[0].offset + pieces[0].size != now->size || !sum_anchors(pieces, count, now))
            return true;
        now->anchored = true;
        const char *base = g_bytes_get_data(whole, NULL);
        answer->tail = g_bytes_new_from_bytes(whole, pieces[0].bytes - base, pieces[0].size);
    }
    answer->change = judge_change(old, now, pieces, count);
    if (!count && answer->change == FILE_CONTINUED && old->size && now->size == old->size)
        *now = *old;
    return true;
}

static bool is_at_end(const Reader *reader)
{
    Reader ahead = *reader;
    g_autofree char *line = read_line(&ahead);
    return g_strcmp0(line, "end") == 0;
}

/* Returns how many files were answered; 0 if the answer is no good. */
static size_t read_reply(const Probe *probe, GBytes *whole, FileAnswer *answers, GBytes **range)
{
    size_t size;
    const char *base = g_bytes_get_data(whole, &size);
    if (!size)
        return 0;
    Reader reader = {base, base + size, probe->nonce};
    Piece piece;
    if (read_piece(&reader, &piece) && piece.size == probe->length)
        *range = g_bytes_new_from_bytes(whole, piece.bytes - base, piece.size);
    size_t count = 0;
    for (; !is_at_end(&reader); count++)
        if (count == probe->count || !read_answer(&reader, whole, &probe->known[count], &answers[count]))
            return 0;
    return count;
}

static gint64 transit_time(const char *err)
{
    const char *newline = strrchr(err, '\n');
    double uptime = g_ascii_strtod(newline ? newline + 1 : err, NULL);
    return clock_now() - (uptime > 0 && uptime < G_MAXINT32 ? (gint64)(uptime * G_USEC_PER_SEC) : 0);
}

static void probe_answered(const LinkReply *sent, void *data)
{
    Probe *probe = data;
    gint64 transit = transit_time(sent->err);
    g_autofree FileAnswer *answers = g_new0(FileAnswer, probe->count);
    g_autoptr(GBytes) range = NULL;
    g_autoptr(GBytes) whole = sent->error ? NULL : probe->pack->unpack(sent->out, probe->max_output);
    ProbeReply reply = {.error = sent->error && sent->error != -EMSGSIZE ? sent->error : -EIO};
    size_t count = whole ? read_reply(probe, whole, answers, &range) : 0;
    if (count)
        reply = (ProbeReply){.files = answers, .count = count, .range = range, .transit = transit};
    probe->done(&reply, probe->data);

    for (size_t i = 0; i < probe->count; i++)
        g_bytes_unref(answers[i].tail);
    g_free(probe->known);
    g_free(probe->nonce);
    g_free(probe);
}

/* Appends the file's line of input to probe.sh, and returns how much its answer may hold. */
static size_t append_query(GString *input, const FileQuery *file)
{
    const FileState *known = &file->known;
    size_t tail = file->tail || known->anchored ? MAX(file->tail, ANCHOR) : 0;
    bool only_new = known->anchored && !file->resend;
    /* Lustre keeps only whole seconds. */
    bool doubtful = file->recent && g_str_has_suffix(known->stamp, ".000000000");
    g_string_append_printf(input, "%s %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %zu\n",
                           only_new && !doubtful ? known->stamp : "-", known->size,
                           only_new ? known->size - MIN(known->size, ANCHOR) : 0, tail);
    return tail + FILE_OVERHEAD;
}

void probe_start(Link *link, const ProbeRequest *request, void (*done)(const ProbeReply *reply, void *data),
                 void *data)
{
    Probe *probe = g_new(Probe, 1);
    *probe = (Probe){.known = g_new(FileState, request->count),
                     .count = request->count,
                     .length = request->length,
                     .max_output = request->length,
                     .nonce = g_uuid_string_random(),
                     .pack = request->compress ? pack_choose(link_info(link)) : &pack_none,
                     .done = done,
                     .data = data};

    g_autofree char *offset = g_strdup_printf("%" G_GUINT64_FORMAT, request->offset);
    g_autofree char *length = g_strdup_printf("%zu", request->length);
    g_autofree char *anchor = g_strdup_printf("%d", ANCHOR);
    g_autoptr(Words) builder = words_new();
    words_add_many(builder, probe->nonce, probe->pack->name, anchor, offset, length,
                   request->awaits_bytes ? "120" : "0", NULL);
    GString *input = g_string_new(NULL);
    for (size_t i = 0; i < request->count; i++) {
        probe->known[i] = request->files[i].known;
        probe->max_output += append_query(input, &request->files[i]);
        words_add(builder, request->files[i].path);
    }
    g_auto(GStrv) args = words_end(builder);
    g_autoptr(GBytes) payload = g_string_free_to_bytes(input);
    link_request(link,
                 &(LinkRequest){.lane = LANE_FILES,
                                .priority = request->priority,
                                .script = probe_sh,
                                .args = (const char *const *)args,
                                .payload = payload,
                                /* Packing makes random bytes a little longer. */
                                .max_output = probe->max_output + probe->max_output / 64,
                                .slow = request->aside},
                 probe_answered, probe);
}
