/* Seeded random histories of two sweeps that go in pieces, the second `each` after the first. */
#include "remote/slurm/submit.h"
#include "tests/unit/lib/random.h"

TestSuite(random_pieces, .timeout = 3600);

enum {
    TASKS = 12,
    MOVES = 80,
    ROUNDS = 60,
};

typedef struct {
    const char *dir;
    char stage[100];
    bool stop_asked, stopped;
} Sweep;

static Sweep sweeps[2];

#define CHECK(sweep, condition) random_check((condition), #condition, (sweep)->dir)

/* What Slurm has of that task, or NULL. It must never have it twice. */
static const ModelTask *in_slurm(const Sweep *sweep, int task)
{
    const ModelTask *found = NULL;
    for (guint i = 0; i < slurm.jobs->len; i++) {
        const ModelJob *job = slurm.jobs->pdata[i];
        if (!g_str_has_prefix(job->folder->path, sweep->stage) || !ranges_has(job->folder->runs, task))
            continue;
        CHECK(sweep, !found);
        found = &job->tasks[ranges_count_below(job->folder->runs, task)];
    }
    return found;
}

static void save_sweep(Sweep *sweep, const char *dir, const char *after)
{
    Plan *plan = plan_for(dir);
    *sweep = (Sweep){dir};
    g_strlcpy(sweep->stage, plan->staging_dir, sizeof sweep->stage);
    plan_make_array(plan, TASKS);
    plan->splits = true;
    if (after) {
        plan_add_after(plan, after);
        ((After *)plan->after->pdata[0])->kind = AFTER_EACH;
    }
    for (int serial = 1; serial < 20; serial++) {
        g_autofree char *name = piece_name(&(Piece){serial}, sweep->stage);
        g_autofree char *path = g_build_filename(sweep->stage, STAGE_PRIVATE, name, NULL);
        model_folder(path)->sbatch = one_in(6) ? SBATCH_DIES_AFTER : SBATCH_WORKS;
    }
    submit(plan);
}

static void advance_tasks(int one_of)
{
    for (guint i = 0; i < slurm.jobs->len; i++) {
        ModelJob *job = slurm.jobs->pdata[i];
        for (int task = 0; task < job->count; task++)
            if (!job->tasks[task].ended && one_in(one_of))
                model_set(job, task, job->tasks[task].started ? "COMPLETED" : "RUNNING");
    }
}

static void make_a_move(void)
{
    Sweep *sweep = &sweeps[one_in(2)];

    if (one_in(12)) {
        mounted_crash();
        mounted_again(!one_in(4));
    } else if (one_in(8)) {
        link_set_up(!one_in(3));
    } else if (job_in(sweep->dir) && one_in(job_in(sweep->dir)->offer ? 8 : 150)) {
        sweep->stop_asked = true;
        int result = one_in(3)   ? remove_job(sweep->dir)
                     : one_in(2) ? cancel_matching(sweep->dir)
                                 : act_on(sweep->dir, NO_TASK, ACTION_CANCEL);
        sweep->stopped |= result == 0;
    } else {
        advance_tasks(3);
        pass_seconds(one_in(2) ? g_rand_double(dice) / 5 : g_rand_double(dice) * 12);
    }
}

static void check_always(void)
{
    for (int task = 0; task < TASKS; task++) {
        const ModelTask *first = in_slurm(&sweeps[0], task);
        CHECK(&sweeps[1], !in_slurm(&sweeps[1], task) || (first && g_str_equal(first->state, "COMPLETED")));
    }
}

static void check_at_the_end(const Sweep *sweep, bool must_complete)
{
    const Job *job = job_in(sweep->dir);

    CHECK(sweep, !must_complete || g_str_equal(read_status(sweep->dir), "COMPLETED"));
    for (int task = 0; task < TASKS; task++) {
        const ModelTask *real = in_slurm(sweep, task);
        CHECK(sweep, real || !must_complete);
        CHECK(sweep, !real || !job || g_str_equal(job_status(job, task), real->state));
    }
    for (guint i = 0; i < jobs_known(cache->jobs)->len; i++)
        CHECK(sweep, !((Job *)jobs_known(cache->jobs)->pdata[i])->foreign);
}

static void play_a_round(void)
{
    slurm.most_tasks = g_rand_int_range(dice, 1, 9);
    slurm.most_live = one_in(4) ? 0 : g_rand_int_range(dice, 2, 9);
    save_sweep(&sweeps[0], "a", NULL);
    save_sweep(&sweeps[1], "b", "a");
    script.chaos = dice;
    for (int move = 0; move < MOVES; move++) {
        make_a_move();
        check_always();
    }

    script.chaos = NULL;
    link_set_up(true);
    pass_seconds(100);
    for (int i = 0; i < 2; i++)
        for (int task = 0; sweeps[i].stopped && task < TASKS; task++)
            CHECK(&sweeps[i], !in_slurm(&sweeps[i], task) || in_slurm(&sweeps[i], task)->ended);
    for (int step = 0; step < 60; step++) {
        advance_tasks(1);
        pass_seconds(30);
    }
    check_always();
    check_at_the_end(&sweeps[0], !sweeps[0].stop_asked);
    check_at_the_end(&sweeps[1], !sweeps[0].stop_asked && !sweeps[1].stop_asked);
}

Test(random_pieces, reach_slurm_once_and_not_after_a_cancel)
{
    random_play(play_a_round, ROUNDS);
}
