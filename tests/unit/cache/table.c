#include "cache/jobs/jobs.h"
#include "cache/jobs/persist.h"
#include "cache/jobs/tasks.h"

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

static void store_nothing(const Job *job, json_t *document)
{
}

static void load_nothing(Job *job, const json_t *document)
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
    jobs = jobs_new(journal,
                    (TableHooks){ignore_change, ignore_status, ignore_move, store_nothing, load_nothing});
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
    while (job && job_files_load(jobs, job) == NOT_YET)
        g_main_context_iteration(NULL, TRUE);
    return job;
}

static void put(Job *job, const char *path, const char *text)
{
    g_autoptr(GBytes) data = text ? text_to_bytes(g_strdup(text)) : NULL;
    job_files_put(jobs, job, staged_file_new(path, text ? S_IFREG | 0640 : S_IFDIR | 0750, 1000, data));
}

static void assert_shows(const Job *job, const char *below, const char *expected)
{
    g_autoptr(GPtrArray) files = job_files_list(job, below);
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
    g_autoptr(GPtrArray) files = job_files_collect(job);
    job_files_freeze(jobs, job, files);
    job->life = JOB_SUBMITTED;
    job->record = record_new();
    job->record->id = id;
    record_set(&job->record->state, state);
    jobs_touch(jobs, job);
}

Test(table, a_draft_keeps_names_that_are_not_utf8_and_files_that_are_empty)
{
    Job *job = jobs_new_draft(jobs, "caf\xe9\n");
    put(job, "d", NULL);
    put(job, "d/\xff", "");
    put(job, "d.txt", "beside");
    put(job, "gone", "x");
    job_files_drop(jobs, job, "gone");

    job = reopened("caf\xe9\n");
    cr_assert(job);
    assert_shows(job, "", "d= d.txt=beside d/\xff= ");
    assert_shows(job, "d", "d/\xff= ");
    cr_assert_not_null(job_files_find(job, "d/\xff")->data);
    cr_assert_eq(job_files_find(job, "d")->mode, S_IFDIR | 0750);
}

Test(table, an_edit_after_the_end_goes_to_the_next_run_and_history_keeps_what_ran)
{
    Job *job = jobs_new_draft(jobs, "a");
    put(job, SPEC_NAME, "spec");
    put(job, "code", "old");
    put(job, "code~", "backup");
    submit(job, 7, "COMPLETED");
    cr_assert(job_files_is_unchanged(job));
    cr_assert_not(job_files_is_frozen(job, "code~"));
    put(job, "code", "new");

    job = reopened("a");
    cr_assert_not(job_files_is_unchanged(job));
    Job *next = jobs_succeed(jobs, job, false);
    assert_shows(job, "", "code=old spec.yaml=spec ");
    assert_shows(next, "", "code=new code~=backup spec.yaml=spec ");
    g_autofree char *day = job_day(job);

    cr_assert(job_is_draft(reopened("a")));
    cr_assert_null(jobs_by_id(jobs, 7), "history is not read at mount time");
    while (jobs_recall_day(jobs, day, 0) == NOT_YET)
        g_main_context_iteration(NULL, TRUE);
    cr_assert_eq(jobs_by_id(jobs, 7)->place, PLACE_HISTORY);
}

Test(table, the_key_of_a_removed_draft_is_never_used_again)
{
    Job *job = jobs_new_draft(jobs, "a");
    gint64 key = job->key;
    put(job, "file", "text");
    jobs_move(jobs, job, PLACE_NOWHERE, NULL);

    cr_assert_null(reopened("a"));
    cr_assert_gt(jobs_new_draft(jobs, "a")->key, key);
}

/* Content that differs for each `seed`. */
static GBytes *content_of(int seed, gsize mib)
{
    char *data = g_malloc0(mib << 20);
    data[0] = (char)seed;
    return g_bytes_new_take(data, mib << 20);
}

static void put_large(Job *job, const char *path, int seed, gsize mib)
{
    g_autoptr(GBytes) data = content_of(seed, mib);
    job_files_put(jobs, job, staged_file_new(path, S_IFREG | 0640, 1000, data));
}

static void load(Job *job)
{
    int error;
    while ((error = job_files_load(jobs, job)) == NOT_YET)
        g_main_context_iteration(NULL, TRUE);
    cr_assert_eq(error, 0);
}

static void assert_holds(Job *job, const char *path, int seed, gsize mib)
{
    g_autoptr(GBytes) expected = content_of(seed, mib);
    load(job);
    cr_assert(g_bytes_equal(job_files_find(job, path)->data, expected), "%s/%s", job->dir, path);
}

static int commit(void)
{
    guint64 commit_seq = journal_commit(journal);
    int error;
    while ((error = journal_reached(journal, commit_seq)) == NOT_YET)
        g_main_context_iteration(NULL, TRUE);
    return error;
}

static gint64 mib_on_disk(void)
{
    g_autofree char *path = g_build_filename(folder, "journal.db", NULL);
    struct stat file;
    cr_assert_eq(stat(path, &file), 0);
    return file.st_size >> 20;
}

static guint64 mib_in_memory(void)
{
    GPtrArray *known = jobs_known(jobs);
    guint64 size = 0;
    for (guint i = 0; i < known->len; i++) {
        const StagedFile *file = job_files_find(known->pdata[i], "data");
        size += file ? g_bytes_get_size(file->data) : 0;
    }
    return size >> 20;
}

static void await_memory(guint64 mib)
{
    while (mib_in_memory() > mib)
        g_main_context_iteration(NULL, TRUE);
}

static void run_for(gint64 seconds)
{
    for (gint64 end = g_get_monotonic_time() + seconds * G_USEC_PER_SEC; g_get_monotonic_time() < end;)
        if (!g_main_context_iteration(NULL, FALSE))
            g_usleep(10000);
}

Test(table, equal_content_is_stored_once_and_its_space_comes_back_with_the_last_file)
{
    Job *job = jobs_new_draft(jobs, "a"), *twin = jobs_new_draft(jobs, "twin");
    put_large(job, "data", 1, 2);
    for (guint32 id = 1; id <= 10; id++) {
        submit(job, id, "FAILED");
        cr_assert_eq(commit(), 0);
        job = jobs_succeed(jobs, job, false);
    }
    put_large(twin, "data", 1, 2);
    put_large(twin, "own", 2, 20);
    put_large(twin, "rewritten", 3, 6);
    cr_assert_eq(commit(), 0);
    put_large(twin, "rewritten", 4, 6);
    cr_assert_eq(commit(), 0);
    cr_assert_eq(mib_on_disk(), 28);

    jobs_move(jobs, twin, PLACE_NOWHERE, NULL);
    jobs_move(jobs, job, PLACE_NOWHERE, NULL);
    cr_assert_eq(commit(), 0);
    cr_assert_eq(mib_on_disk(), 2);
    g_autofree char *day = job_day(jobs_by_id(jobs, 1));
    cr_assert_null(reopened("a"));
    while (jobs_recall_day(jobs, day, 0) == NOT_YET)
        g_main_context_iteration(NULL, TRUE);
    for (guint32 id = 1; id <= 10; id++)
        assert_holds(jobs_by_id(jobs, id), "data", 1, 2);
}

static bool is_same_job(Job *job, void *other)
{
    return job == other;
}

Test(table, drafts_beyond_the_budget_leave_memory_and_come_back_whole)
{
    Job *drafts[10];
    for (int i = 0; i < 10; i++) {
        g_autofree char *name = g_strdup_printf("d%d", i);
        drafts[i] = jobs_new_draft(jobs, name);
        put(drafts[i], SPEC_NAME, "spec");
        put_large(drafts[i], "data", i, 10);
    }
    job_files_keep_loaded_if(jobs, is_same_job, drafts[0]);
    /* The budget, the draft that was used last, and the one that is needed. */
    await_memory(64 + 10 + 10);
    cr_assert_gt(job_files_find(drafts[1], "data")->unloaded_size, 0);
    cr_assert_eq(job_files_size(drafts[1]), (10 << 20) + strlen("spec"));
    await_memory(10);
    cr_assert_eq(job_files_find(drafts[0], "data")->unloaded_size, 0);
    for (int i = 0; i < 10; i++) {
        cr_assert_eq(g_bytes_get_size(job_files_find(drafts[i], SPEC_NAME)->data), strlen("spec"));
        assert_holds(drafts[i], "data", i, 10);
    }
}

Test(table, files_that_are_not_in_memory_pass_to_the_next_run_and_back_to_a_draft)
{
    Job *ended = jobs_new_draft(jobs, "ended"), *refused = jobs_new_draft(jobs, "refused");
    put_large(ended, "data", 1, 1);
    submit(ended, 1, "FAILED");
    put_large(ended, "edited", 2, 1);
    put_large(refused, "data", 3, 1);
    submit(refused, 2, "PENDING");

    close_table();
    open_table();
    ended = jobs_by_name(jobs, "ended");
    refused = jobs_by_name(jobs, "refused");
    while (job_files_load_names(jobs, ended) == NOT_YET || job_files_load_names(jobs, refused) == NOT_YET)
        g_main_context_iteration(NULL, TRUE);
    cr_assert_eq(mib_in_memory(), 0, "listing loads no content");
    Job *next = jobs_succeed(jobs, ended, false);
    job_files_thaw(jobs, refused);
    assert_holds(next, "edited", 2, 1);

    assert_holds(reopened("ended"), "data", 1, 1);
    assert_holds(reopened("ended"), "edited", 2, 1);
    assert_holds(reopened("refused"), "data", 3, 1);
}

Test(table, content_that_could_not_be_committed_stays_in_memory)
{
    g_autofree char *away = g_strconcat(folder, "-away", NULL);
    Job *job = jobs_new_draft(jobs, "a");
    put_large(job, "data", 1, 65);
    cr_assert_eq(commit(), 0);

    cr_assert_eq(rename(folder, away), 0);
    put_large(job, "data", 2, 65);
    put_large(jobs_new_draft(jobs, "later"), "data", 3, 1);
    cr_assert_eq(commit(), -EIO);
    run_for(2);
    cr_assert_eq(mib_in_memory(), 66);

    cr_assert_eq(rename(away, folder), 0);
    await_memory(1);
    assert_holds(job, "data", 2, 65);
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
    Job *job = jobs_new_draft(jobs, "a");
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

    tasks_assume(job, job->all_tasks, STATE_CANCELLED);
    tasks_summarise(job);
    cr_assert_str_eq(job_status(job, 0), "TIMEOUT");
    cr_assert_str_eq(job_status(job, 5), "CANCELLED");
    cr_assert_str_eq(job_status(job, NO_TASK), "FAILED");
    cr_assert_eq(job->groups->len, 1);
}
