#include "cache/desk.h"
#include "cache/poller/parts.h"

#include <criterion/criterion.h>
#include <glib/gstdio.h>
#include <sys/stat.h>

static char *folder;
static Journal *journal;
static Jobs *jobs;

static void ignore(void *data)
{
}

static void ignore_change(Job *job, void *data)
{
}

static void ignore_status(Job *job, const char *previous, void *data)
{
}

static void ignore_move(Job *job, JobPlace from, void *data)
{
}

static void open_table(void)
{
    char *warning = NULL, *error = NULL;
    if (!folder)
        folder = g_dir_make_tmp("table-XXXXXX", NULL);
    Database *database = database_open(folder, &warning, &error);
    cr_assert(database && !warning, "%s", error ? error : warning);
    journal = journal_new(database, ignore, NULL);
    jobs = jobs_new(journal, (TableHooks){ignore_change, ignore_status, ignore_move, NULL});
    cr_assert(jobs);
}

static void close_table(void)
{
    journal_free(journal);
    jobs_free(jobs);
    while (g_main_context_iteration(NULL, FALSE))
        ;
}

static void remove_table(void)
{
    close_table();
    g_autoptr(GDir) files = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_unlink(path);
    }
    g_rmdir(folder);
    g_clear_pointer(&folder, g_free);
}

TestSuite(table, .init = open_table, .fini = remove_table, .timeout = 60);

static Job *reopened(const char *dir)
{
    close_table();
    open_table();
    Job *job = jobs_by_name(jobs, dir);
    while (job && jobs_load(jobs, job) == NOT_YET)
        g_main_context_iteration(NULL, TRUE);
    return job;
}

static void put(Job *job, const char *path, const char *text)
{
    g_autoptr(GBytes) data = text ? text_to_bytes(g_strdup(text)) : NULL;
    desk_put(jobs, job, staged_file_new(path, text ? S_IFREG | 0640 : S_IFDIR | 0750, 1000, data));
}

static void assert_shows(const Job *job, const char *below, const char *expected)
{
    g_autoptr(GPtrArray) files = desk_list(job, below);
    g_autoptr(GString) shown = g_string_new(NULL);
    for (guint i = 0; i < files->len; i++) {
        const StagedFile *file = files->pdata[i];
        g_autofree char *text = text_from_bytes(file->data);
        g_string_append_printf(shown, "%s=%s ", file->path, text);
    }
    cr_assert_str_eq(shown->str, expected);
}

static void submit(Job *job, guint32 id, const char *state)
{
    g_autoptr(GPtrArray) files = desk_collect(job);
    desk_freeze(jobs, job, files);
    job->stage = STAGE_SUBMITTED;
    job->record = record_new();
    job->record->id = id;
    record_set(&job->record->state, state);
    jobs_touch(jobs, job);
}

Test(table, a_draft_keeps_names_that_are_not_utf8_and_files_that_are_empty)
{
    Job *job = desk_new_draft(jobs, "caf\xe9\n");
    put(job, "d", NULL);
    put(job, "d/\xff", "");
    put(job, "d.txt", "beside");
    put(job, "gone", "x");
    desk_drop(jobs, job, "gone");

    job = reopened("caf\xe9\n");
    cr_assert(job);
    assert_shows(job, "", "d= d.txt=beside d/\xff= ");
    assert_shows(job, "d", "d/\xff= ");
    cr_assert_not_null(desk_find(job, "d/\xff")->data);
    cr_assert_eq(desk_find(job, "d")->mode, S_IFDIR | 0750);
}

Test(table, an_edit_after_the_end_goes_to_the_next_run_and_history_keeps_what_ran)
{
    Job *job = desk_new_draft(jobs, "a");
    put(job, SPEC_NAME, "spec");
    put(job, "code", "old");
    put(job, "code~", "backup");
    submit(job, 7, "COMPLETED");
    cr_assert(desk_is_unchanged(job));
    cr_assert_not(desk_is_frozen(job, "code~"));
    put(job, "code", "new");

    job = reopened("a");
    cr_assert_not(desk_is_unchanged(job));
    Job *next = jobs_succeed(jobs, job);
    assert_shows(job, "", "code=old spec.yaml=spec ");
    assert_shows(next, "", "code=new code~=backup spec.yaml=spec ");
    g_autofree char *day = job_day(job);

    cr_assert(job_is_draft(reopened("a")));
    cr_assert_null(jobs_by_id(jobs, 7), "history is not read at mount time");
    while (jobs_recall_day(jobs, day) == NOT_YET)
        g_main_context_iteration(NULL, TRUE);
    cr_assert_eq(jobs_by_id(jobs, 7)->place, PLACE_HISTORY);
}

Test(table, the_key_of_a_removed_draft_is_never_used_again)
{
    Job *job = desk_new_draft(jobs, "a");
    gint64 key = job->key;
    put(job, "file", "text");
    jobs_move(jobs, job, PLACE_NOWHERE, NULL);

    cr_assert_null(reopened("a"));
    cr_assert_gt(desk_new_draft(jobs, "a")->key, key);
}

static void report(Job *job, int task, const char *group, const char *state)
{
    g_autoptr(Record) row = record_copy(job->record);
    row->shape = SHAPE_ARRAY;
    row->task = task;
    row->group = group ? ranges_parse(group) : NULL;
    record_set(&row->state, state);
    tasks_put(job, &row, 1);
    tasks_summarise(job);
    jobs_touch(jobs, job);
}

Test(table, an_array_is_summed_up_from_its_tasks_and_keeps_waiting_ones_as_ranges)
{
    Job *job = desk_new_draft(jobs, "a");
    submit(job, 7, "PENDING");
    job_expect_tasks(job);
    report(job, NO_TASK, "0-99999", "PENDING");
    report(job, 0, NULL, "TIMEOUT");
    cr_assert_str_eq(job_status(job, NO_TASK), "PENDING");
    report(job, 1, NULL, "RUNNING");

    job = reopened("a");
    cr_assert_str_eq(job_status(job, NO_TASK), "RUNNING");
    cr_assert_str_eq(job_status(job, 0), "TIMEOUT");
    cr_assert_str_eq(job_status(job, 99999), "PENDING");
    cr_assert_null(job_record(job, 100000));
    cr_assert_eq(g_hash_table_size(job->tasks), 2);

    tracker_assume(job, NULL, "CANCELLED");
    tasks_summarise(job);
    cr_assert_str_eq(job_status(job, 0), "TIMEOUT");
    cr_assert_str_eq(job_status(job, 5), "CANCELLED");
    cr_assert_str_eq(job_status(job, NO_TASK), "FAILED");
    cr_assert_eq(job->groups->len, 1);
}
