#include "tests/unit/lib/mounted.h"

#include "cache/jobs/files.h"
#include "remote/base/words.h"

#include <glib/gstdio.h>
#include <sys/stat.h>

Cache *cache;
static char *folder;

static void ignore(void *data)
{
}

static void ignore_job(Job *job, void *data)
{
}

static void ignore_status(Job *job, const char *previous, void *data)
{
}

static void ignore_move(Job *job, JobPlace from, void *data)
{
}

static int no_descriptions(Job *job, gint64 since, Words *files, void *data)
{
    return 0;
}

static bool never_saving(const Job *job, void *data)
{
    return false;
}

/* In memory, where a commit costs no wait for a disk. */
static char *folder_new(void)
{
    return g_mkdtemp(g_strdup("/dev/shm/slurmfs-unit-XXXXXX"));
}

/* Copies the files of `from` into `to`, or without `to` deletes the folder. */
static void folder_copy_or_remove(const char *from, const char *to)
{
    g_autoptr(GDir) files = g_dir_open(from, 0, NULL);
    for (const char *name; (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(from, name, NULL), *content = NULL;
        g_autofree char *copy = g_build_filename(to, name, NULL);
        gsize size = 0;
        if (to)
            g_assert(g_file_get_contents(path, &content, &size, NULL) &&
                     g_file_set_contents(copy, content, (gssize)size, NULL));
        else
            g_unlink(path);
    }
    if (!to)
        g_rmdir(from);
}

void mounted_again(bool online)
{
    CacheOptions options = {.state_dir = folder,
                            .cache_dir = folder,
                            .mountpoint = "/mnt",
                            .link.timeout_ms = 15000,
                            .poll_ms = 5000,
                            .poll_floor_ms = 1000,
                            .max_sbatch = 4,
                            .keep_seconds = 24 * 3600L,
                            .cache_size = 1 << 20};
    char *warning = NULL, *error = NULL;

    cache = cache_new(&options,
                      (CacheHooks){ignore, ignore_job, ignore_status, ignore_move, never_saving, ignore_job,
                                   no_descriptions},
                      &warning, &error);
    cr_assert(cache && !warning, "%s", error ? error : warning);
    link_set_up(online);
    cache_start(cache);
}

static void unmount(void)
{
    g_clear_pointer(&cache, cache_free);
    test_settle();
    folder_copy_or_remove(folder, NULL);
    g_clear_pointer(&folder, g_free);
}

void mounted_crash(void)
{
    char *on_disk = folder_new();
    folder_copy_or_remove(folder, on_disk);
    link_set_up(false);
    unmount();
    folder = on_disk;
}

void mounted_begin(void)
{
    g_setenv("TOKEN", "secret", TRUE);
    model_reset();
    link_script_reset();
    folder = folder_new();
    mounted_again(true);
    pass_seconds(1);
}

void mounted_end(void)
{
    unmount();
    link_script_reset();
}

void pass_seconds(double seconds)
{
    test_pass((gint64)(seconds * G_USEC_PER_SEC));
}

Plan *plan_for(const char *dir)
{
    static int count;
    Plan *plan = plan_new();
    plan->staging_dir = g_strdup_printf("/staging/%s.%d", dir, ++count);
    plan->name = g_strdup(dir);
    plan->script = g_strdup("#!/bin/sh\n");
    plan->workdir = g_strdup("/home/u");
    plan->output = g_strdup("/home/u/%j.out");
    plan->error = g_strdup("/home/u/%j.err");
    plan->marks = true;
    return plan;
}

void plan_add_after(Plan *plan, const char *dir)
{
    After *after = g_new(After, 1);
    *after = (After){AFTER_OK, g_strdup(dir)};
    g_ptr_array_add(plan->after, after);
}

void plan_add_secret(Plan *plan)
{
    g_strfreev(plan->secrets);
    plan->secrets = g_strsplit("TOKEN", " ", -1);
}

void plan_add_sync(Plan *plan)
{
    plan->sync = sync_order_new();
    plan->sync->copy = g_build_filename(plan->staging_dir, "code", NULL);
}

void plan_add_fetch(Plan *plan)
{
    plan->fetch = true;
    plan->fetch_to = g_strdup("/results");
}

void plan_make_array(Plan *plan, int tasks)
{
    plan->array = g_strdup_printf("0-%d", tasks - 1);
    model_folder(plan->staging_dir)->tasks = tasks;
}

Job *job_in(const char *dir)
{
    return jobs_by_name(cache->jobs, dir);
}

ModelFolder *save(Plan *plan)
{
    ModelFolder *staging = model_folder(plan->staging_dir);
    Job *job = job_in(plan->name) ? job_in(plan->name) : jobs_new_draft(cache->jobs, plan->name);
    g_autoptr(GBytes) spec = text_to_bytes(g_strdup("command: work\n"));

    while (job_files_load(cache->jobs, job) == NOT_YET)
        test_settle();
    job_files_put(cache->jobs, job, staged_file_new(SPEC_NAME, S_IFREG | 0644, 1, spec));
    g_autoptr(GPtrArray) files = job_files_collect(job);
    g_autofree char *error = outbox_bind_after(cache, job, plan->after, false);
    staging->marked = plan->marks;
    if (error) {
        outbox_reject(cache, job, error, NULL);
        plan_free(plan);
    } else {
        outbox_submit(cache, job, plan, files, NULL);
    }
    return staging;
}

ModelFolder *submit(Plan *plan)
{
    ModelFolder *staging = save(plan);
    pass_seconds(1);
    return staging;
}

static bool may_wait(gint64 since)
{
    pass_seconds(0.1);
    return clock_now() - since < 15 * G_TIME_SPAN_SECOND;
}

const char *read_status(const char *dir)
{
    gint64 since = clock_now();
    cr_assert(job_in(dir), "there is no directory %s", dir);
    while (poller_need_job(cache, job_in(dir), since) == NOT_YET && may_wait(since))
        ;
    return job_status(job_in(dir), NO_TASK);
}

/* Makes `call`, which uses `requester`, until it has a result. */
#define RETURN_OUTCOME_OF(call)                                       \
    Outcome *outcome = NULL;                                          \
    Requester requester = {"test", clock_now(), &outcome};            \
    int result = 0;                                                   \
    while ((result = (call)) == NOT_YET && may_wait(requester.since)) \
        ;                                                             \
    outcome_release(outcome);                                         \
    return result

int remove_job(const char *dir)
{
    g_autoptr(Job) job = job_ref(job_in(dir));
    RETURN_OUTCOME_OF(control_remove(cache, job, requester));
}

int act_on(const char *dir, int task, Action action)
{
    RETURN_OUTCOME_OF(control_act(cache, job_in(dir), task, action, NULL, requester));
}

int cancel_matching(const char *which)
{
    g_auto(GStrv) words = g_strsplit(which, " ", -1);
    RETURN_OUTCOME_OF(cancel_many(cache, (const char *const *)words, requester));
}
