#include "cache/jobs/marks.h"

#include <criterion/criterion.h>

Test(marks, reads_whole_lines_and_passes_over_the_rest)
{
    static const char text[] = "start - 0 100 n1\nexit 3 1 200 137\nretry - 2 300 the node failed\n"
                               "\nexit - 0 1\nexit - 0 1 0start - 0 2 n2\nother - 0 1 x\nstart -2 0 1 n\n"
                               "\0\0exit - 0 1 0\nstart 99999999999 0 1 n\nexit - 0 400 1";
    g_autoptr(GPtrArray) marks = marks_parse(text, sizeof text - 1);
    g_autoptr(GString) seen = g_string_new(NULL);
    for (guint i = 0; i < marks->len; i++) {
        const Mark *mark = marks->pdata[i];
        g_string_append_printf(seen, "%d %d %d %d %s|", mark->kind, mark->task, mark->restart,
                               (int)mark->time, mark->detail);
    }
    cr_assert_str_eq(seen->str, "0 -1 0 100 n1|1 3 1 200 137|2 -1 2 300 the node failed|");
}
