/*
 * fill-journal STATE_DIR CLUSTER_HOME OLD: writes the journal of a busy year, with the mount's own code.
 *
 * It has OLD completed jobs in history/, and in jobs/ a held one for each line "ID NAME" of the input. Each
 * was saved as a spec, and staged in CLUSTER_HOME/.slurmfs/NAME-bench.
 */
#include "cache/jobs/jobs.h"
#include "cache/jobs/persist.h"
#include "fs/spec/spec.h"
#include "remote/base/work.h"

#include <err.h>
#include <stdio.h>

enum {
    FIRST_OLD_ID = 1000000,
    OLD_JOBS_A_DAY = 250,
    DAY_SECONDS = 24 * 60 * 60,
    JOBS_A_COMMIT = 1000,
};

static const char spec[] = "command: python train.py --epochs 3\ntime: 2h\nhold: true\n";

static void ignore_news(void *data)
{
}

static void ignore_move(Job *job, JobPlace from, void *data)
{
}

static void store_nothing(const Job *job, json_t *document)
{
}

static Job *job_make(SpecInput *input, const char *name, guint32 id, const char *state, gint64 submitted)
{
    g_autofree char *error = NULL, *time = text_time(submitted);
    Job *job = job_new();

    input->directory = name;
    if (!(job->plan = spec_compile(input, &error)))
        errx(1, "%s", error);
    /* As a submission that has gone through leaves it. */
    g_ptr_array_set_size(job->plan->files, 0);
    text_set(&job->plan->prepare, NULL);
    job->life = JOB_SUBMITTED;
    job->dir = g_strdup(name);
    job->record = record_new();
    job->record->id = job->record->raw_id = id;
    job->record->batch = true;
    job->record->submitted = job->first_submitted = submitted;
    record_set(&job->record->state, state);
    record_set(&job->record->name, name);
    record_set(&job->record->workdir, job->plan->workdir);
    g_string_printf(job->events, "%s %s - submit (by bash[1])\n%s %s - SUBMITTING\n%s %s %u %s\n", time, name,
                    time, name, time, name, id, state);
    return job;
}

static void commit(Journal *journal)
{
    guint64 commit_seq = journal_commit(journal);
    while (journal_reached(journal, commit_seq) == NOT_YET)
        g_main_context_iteration(NULL, TRUE);
    if (journal_error(journal))
        errx(1, "%s", journal_error(journal));
}

static void add_old(Jobs *jobs, SpecInput *input, guint32 count)
{
    for (guint32 i = 0; i < count; i++) {
        g_autofree char *name = g_strdup_printf("old%u", i);
        gint64 submitted = clock_epoch() - (gint64)(2 + (count - i) / OLD_JOBS_A_DAY) * DAY_SECONDS;
        Job *job = job_make(input, name, FIRST_OLD_ID + i, "COMPLETED", submitted);
        job->place = PLACE_HISTORY;
        jobs_add(jobs, job);
        if ((i + 1) % JOBS_A_COMMIT == 0)
            commit(jobs->journal);
    }
}

static void add_live(Jobs *jobs, SpecInput *input)
{
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        char *name = NULL;
        guint32 id = (guint32)g_ascii_strtoull(line, &name, 10);
        jobs_add(jobs, job_make(input, g_strstrip(name), id, "PENDING", clock_epoch()));
    }
}

int main(int argc, char **argv)
{
    g_autofree char *error = NULL, *warning = NULL;
    if (argc != 4)
        errx(2, "usage: fill-journal STATE_DIR CLUSTER_HOME OLD");

    g_autoptr(Config) config = config_load("/nonexistent", &error);
    g_autoptr(Server) server =
        config ? config_server(config, "cluster", "/", (char *[]){NULL}, (const char *[]){NULL}, &error)
               : NULL;
    Database *database = server ? database_open(argv[1], &warning, &error) : NULL;
    if (!database)
        errx(1, "%s", error);
    Journal *journal = journal_new(database, ignore_news, NULL);
    Jobs *jobs = jobs_new(journal, (TableHooks){.moved = ignore_move, .store = store_nothing});
    if (!jobs)
        errx(1, "%s", journal_error(journal));

    g_autoptr(GBytes) text = g_bytes_new_static(spec, sizeof spec - 1);
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    SpecInput input = {.text = text,
                       .server = server,
                       .token = "bench",
                       .cluster_home = argv[2],
                       .cluster_user = g_get_user_name(),
                       .local_home = g_get_home_dir(),
                       .environment = (char *[]){NULL},
                       .files = files};
    add_old(jobs, &input, (guint32)g_ascii_strtoull(argv[3], NULL, 10));
    add_live(jobs, &input);
    commit(journal);
    journal_free(journal);
    jobs_free(jobs);
    return 0;
}
