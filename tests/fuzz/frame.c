/* What a login prints. */
#include "remote/link/frame.h"

#include "remote/link/login.h"
#include "tests/fuzz/fuzz.h"

enum {
    LIMIT = 200,
    SLACK = 100, /* an unfinished mark */
};

/* Every frame with its fields, when the stream arrives `step` bytes at a time. */
static GString *read_frames(const char *nonce, const char *text, size_t length, size_t step, size_t limit)
{
    g_autoptr(FrameReader) reader = frame_reader_new(nonce);
    GString *seen = g_string_new(NULL);
    Frame frame;

    for (size_t at = 0; at < length; at += step) {
        frame_reader_feed(reader, text + at, MIN(step, length - at));
        while (frame_reader_next(reader, limit, &frame)) {
            g_assert_cmpuint(frame.length, <=, frame.overflowed ? 0 : limit);
            g_string_append_len(seen, frame.body, (gssize)frame.length);
            g_string_append_printf(seen, "<%d %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %d>", frame.kind,
                                   frame.id, frame.number, frame.overflowed);
        }
        g_autofree char *held = frame_reader_rest(reader, G_MAXSIZE);
        g_assert_cmpuint(strlen(held), <=, limit + SLACK);
    }
    return seen;
}

static void check_cuts_make_no_difference(const char *text, size_t length)
{
    g_autoptr(GString) whole = read_frames("nonce", text, length, length, LIMIT);
    for (size_t step = 1; step < 100; step = step * 7 + length % 5) {
        g_autoptr(GString) cut = read_frames("nonce", text, length, step, LIMIT);
        g_assert_true(g_string_equal(whole, cut));
    }
}

static void check_output_arrives_unchanged(const char *text, size_t length)
{
    g_autofree char *nonce = g_compute_checksum_for_data(G_CHECKSUM_MD5, (const guchar *)text, length);
    g_autoptr(GString) sent = g_string_new_len(text, (gssize)length);
    g_autoptr(GString) expected = g_string_new_len(text, (gssize)length);
    g_string_append_printf(sent, "%s out 7 9 0 .\n", nonce);
    g_string_append_printf(expected, "<%d 7 9 0>", FRAME_OUT);
    g_autoptr(GString) seen = read_frames(nonce, sent->str, sent->len, 61, length);
    g_assert_true(g_string_equal(seen, expected));
}

void fuzz_frame(const char *text, size_t length)
{
    check_cuts_make_no_difference(text, length);
    check_output_arrives_unchanged(text, length);

    g_autoptr(GString) word = g_string_new(NULL);
    frame_append_word(word, text);
    g_assert_null(strchr(word->str, '\n'));
    g_free(login_parse(text, length, "/bin"));
}
