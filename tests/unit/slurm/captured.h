/* Real output of squeue and sacct for the jobs that tests/slurm/capture submits. */
#pragma once

#include "remote/slurm/rows.h"
#include "tests/slurm/record_id.h"

#include <criterion/criterion.h>

#define DELIMITER "\x1fnext"
#define WORKDIR "/srv/home/demo/a (b)"

typedef struct {
    const char *file;
    RowFormat format;
} Capture;

enum {
    OLD_SQUEUE,
    NEW_SQUEUE,
    OLD_SACCT,
    NEW_SACCT,
    CAPTURE_COUNT,
};

static const Capture captures[CAPTURE_COUNT] = {
    [OLD_SQUEUE] = {"squeue-22.05", {ROWS_SQUEUE, 2205, DELIMITER}},
    [NEW_SQUEUE] = {"squeue-26.05", {ROWS_SQUEUE, 2605, DELIMITER}},
    [OLD_SACCT] = {"sacct-22.05", {ROWS_SACCT, 2205, DELIMITER}},
    [NEW_SACCT] = {"sacct-26.05", {ROWS_SACCT, 2605, DELIMITER}},
};

static inline GString *captured_text(const char *file)
{
    g_autofree char *path = g_build_filename(TESTS_DIR, "unit/slurm/captured", file, NULL);
    g_autofree char *text = NULL;
    cr_assert(g_file_get_contents(path, &text, NULL, NULL), "cannot read %s", path);
    return g_string_new(text);
}

static inline GPtrArray *captured_parse(int capture, const GString *text)
{
    GPtrArray *records = rows_parse(&captures[capture].format, text->str, text->len);
    if (records && captures[capture].format.source == ROWS_SACCT)
        rows_keep_latest(records);
    return records;
}

static inline GPtrArray *captured_records(int capture)
{
    g_autoptr(GString) text = captured_text(captures[capture].file);
    return captured_parse(capture, text);
}

static inline Record *captured_find(const GPtrArray *records, const char *wanted)
{
    for (guint i = 0; records && i < records->len; i++) {
        g_autofree char *id = record_id(records->pdata[i]);
        if (g_str_equal(id, wanted))
            return records->pdata[i];
    }
    g_error("there is no row for %s", wanted);
}
