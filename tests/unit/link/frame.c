#include "remote/link/frame.h"

#include <criterion/criterion.h>
#include <string.h>

/* Every frame as "KIND/ID/NUMBER=BODY;", with the input fed `step` bytes at a time. */
static char *read_frames(const char *input, size_t step, size_t limit)
{
    g_autoptr(FrameReader) reader = frame_reader_new("nonce");
    GString *seen = g_string_new(NULL);
    Frame frame;

    for (size_t at = 0, length = strlen(input); at < length; at += step) {
        frame_reader_feed(reader, input + at, MIN(step, length - at));
        while (frame_reader_next(reader, limit, &frame))
            g_string_append_printf(seen, "%d/%d/%d=%.*s%s;", frame.kind, (int)frame.id, (int)frame.number,
                                   (int)frame.length, frame.body, frame.overflowed ? "!" : "");
    }
    return g_string_free(seen, FALSE);
}

static void assert_frames(const char *input, size_t limit, const char *expected)
{
    for (size_t step = 1; step <= strlen(input); step++) {
        g_autofree char *seen = read_frames(input, step, limit);
        cr_assert_str_eq(seen, expected, "in steps of %zu: %s", step, seen);
    }
}

Test(frame, where_the_stream_is_cut_makes_no_difference)
{
    assert_frames("a\nnononce out 1 0 0 .\nnonce end 1 127 5 .\nrest", 100, "3/1/0=a\nno;4/1/127=;");
}

Test(frame, what_only_resembles_a_mark_is_output)
{
    assert_frames(
        "nonce end 1 12nonce end 1 -1 0 .\nnonce end 999999999999999999999 0 0 .\nnonce late 2 0 0 .\n", 100,
        "5/2/0=nonce end 1 12nonce end 1 -1 0 .\nnonce end 999999999999999999999 0 0 .\n;");
}

Test(frame, a_body_over_the_limit_is_dropped_and_the_next_is_whole)
{
    assert_frames("12345nonce out 1 0 0 .\n1234nonce out 2 0 0 .\n", 4, "3/1/0=!;3/2/0=1234;");
}

Test(frame, endless_output_is_not_kept)
{
    g_autoptr(FrameReader) reader = frame_reader_new("nonce");
    Frame frame;

    for (int i = 0; i < 10000; i++) {
        frame_reader_feed(reader, "nonce nonce end ", 16);
        cr_assert_not(frame_reader_next(reader, 1000, &frame));
        g_autofree char *held = frame_reader_rest(reader, G_MAXSIZE);
        cr_assert_lt(strlen(held), 1200);
    }
}
