/*
 * Random histories of submissions under crashes, cut links, and lost, late and reordered replies. Each round
 * is one mount with many saves. When the faults have stopped, every save must have come to what was promised.
 */
#include "tests/unit/lib/random.h"

enum {
    ROUNDS = 50,
    SAVES = 40,
};

typedef struct {
    char dir[16];
    ModelFolder *folder;
    const ModelFolder *after;
    bool syncs, fetches;
    bool promised; /* `status` has said SUBMITTING or more */
    bool removal_asked, removed;
} History;

static History histories[SAVES];
static int saves;

#define CHECK(history, condition) random_check(condition, #condition, (history)->dir)

static void save_another(void)
{
    History *history = &histories[saves],
            *other = saves ? &histories[g_rand_int_range(dice, 0, saves)] : NULL;
    *history = (History){.syncs = one_in(4), .fetches = one_in(4)};
    g_snprintf(history->dir, sizeof history->dir, "j%d", saves++);

    Plan *plan = plan_for(history->dir);
    if (history->syncs)
        plan_add_sync(plan);
    if (history->fetches)
        plan_add_fetch(plan);
    if (one_in(3))
        plan_add_secret(plan);
    if (other && one_in(4)) {
        plan_add_after(plan, other->dir);
        history->after = other->folder;
    }
    if (one_in(4))
        model_folder(plan->staging_dir)->sbatch =
            g_rand_int_range(dice, SBATCH_REFUSES, SBATCH_DIES_AFTER + 1);
    history->folder = save(plan);
}

static void make_a_move(void)
{
    History *history = &histories[g_rand_int_range(dice, 0, saves)];
    ModelJob *job = history->folder->job;
    int move = g_rand_int_range(dice, 0, 100);

    if (move < 45) {
        save_another();
    } else if (move < 49 && job_in(history->dir)) {
        history->removal_asked = true;
        history->removed |= cancel_matching(history->dir) == 0;
    } else if (move < 57 && job_in(history->dir)) {
        history->removal_asked = true;
        history->removed |= remove_job(history->dir) == 0;
    } else if (move < 70 && job && !model_has_ended(job)) {
        model_set(job, NO_TASK, one_in(3) ? "FAILED" : "COMPLETED");
    } else if (move >= 70 && move < 73) {
        mounted_crash();
        pass_seconds(g_rand_double_range(dice, 0, 5));
        mounted_again(!one_in(3));
    } else if (move >= 73 && move < 85) {
        link_set_up(!one_in(4));
    }
    /* Sometimes the next move comes before the journal has been written. */
    if (!one_in(4))
        pass_seconds(g_rand_double_range(dice, 0, one_in(5) ? 10 : 0.2));
}

static void check_always(History *history)
{
    const Job *job = job_in(history->dir);
    const ModelJob *in_slurm = history->folder->job;
    const char *status = job ? job_status(job, NO_TASK) : "DRAFT";

    history->promised |= !g_str_equal(status, "DRAFT") && !g_str_equal(status, "REJECTED");
    CHECK(history, !history->promised || history->removal_asked || !g_str_equal(status, "DRAFT"));
    CHECK(history, !job || !job->record || (in_slurm && in_slurm->id == job->record->id));
    if (!in_slurm)
        return;
    CHECK(history, !g_str_equal(status, "REJECTED"));
    CHECK(history, history->removal_asked || !in_slurm->cancels);
    CHECK(history, !history->syncs || history->folder->synced);
    if (history->after) {
        const ModelJob *earlier = history->after->job;
        g_autofree char *term = g_strdup_printf("afterok:%u", earlier ? earlier->id : 0);
        CHECK(history, earlier && (g_str_equal(in_slurm->dependency, term) ||
                                   g_str_equal(earlier->tasks[0].state, "COMPLETED")));
    }
}

static void check_at_the_end(History *history)
{
    const Job *job = job_in(history->dir);
    const ModelFolder *folder = history->folder;
    const char *status = job ? job_status(job, NO_TASK) : "";

    CHECK(history, !g_str_equal(status, "SUBMITTING"));
    CHECK(history, !g_str_equal(status, "UNKNOWN") || folder->sbatch == SBATCH_DIES_BEFORE);
    if (!folder->job) {
        CHECK(history, !folder->holds_secrets);
        return;
    }
    const Job *known = jobs_by_id(cache->jobs, folder->job->id);
    bool ended = model_has_ended(folder->job);
    CHECK(history, !known || !known->foreign);
    CHECK(history, history->removal_asked || g_str_equal(status, folder->job->tasks[0].state));
    CHECK(history, !history->removed || ended);
    CHECK(history, !ended || !folder->holds_secrets);
    CHECK(history, !history->fetches || !folder->job->tasks[0].started || folder->fetches);
}

static void play_a_round(void)
{
    script.chaos = dice;
    saves = 0;
    for (save_another(); saves < SAVES; make_a_move())
        for (int i = 0; i < saves; i++)
            check_always(&histories[i]);

    script.chaos = NULL;
    link_set_up(true);
    pass_seconds(280);
    for (int i = 0; i < saves; i++) {
        check_always(&histories[i]);
        check_at_the_end(&histories[i]);
    }
}

Test(random_submissions, keep_their_promises)
{
    random_play(play_a_round, ROUNDS);
}
