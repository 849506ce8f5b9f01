/*
 * Random histories of jobs under crashes, cut links, and lost, late and reordered replies, on sites with and
 * without accounting. No job may count as ended before it has, or with another end than its own.
 */
#include "tests/unit/lib/random.h"

enum {
    ROUNDS = 50,
    JOBS = 40,
    MOVES = 150,
};

typedef struct {
    char dir[16];
    ModelJob *job;
    bool cancel_asked;
} History;

static History histories[JOBS];

#define CHECK(history, condition) random_check(condition, #condition, (history)->dir)

static void submit_all(void)
{
    ModelFolder *folders[JOBS];
    for (int i = 0; i < JOBS; i++) {
        histories[i] = (History){0};
        g_snprintf(histories[i].dir, sizeof histories[i].dir, "j%d", i);
        Plan *plan = plan_for(histories[i].dir);
        plan->marks = !one_in(3);
        if (one_in(4))
            plan_make_array(plan, 3);
        folders[i] = save(plan);
    }
    pass_seconds(1);
    for (int i = 0; i < JOBS; i++)
        histories[i].job = folders[i]->job;
}

static void advance(ModelJob *job)
{
    static const char *const next[] = {"COMPLETED", "COMPLETED", "FAILED", "TIMEOUT", "CANCELLED", "PENDING"};
    int task = g_rand_int_range(dice, 0, job->count);
    if (!job->tasks[task].ended && !job->tasks[task].started)
        model_set(job, task, "RUNNING");
    else if (!job->tasks[task].ended)
        model_set(job, task, next[g_rand_int_range(dice, 0, G_N_ELEMENTS(next))]);
}

static void make_a_move(void)
{
    History *history = &histories[g_rand_int_range(dice, 0, JOBS)];
    int move = g_rand_int_range(dice, 0, 100);

    advance(histories[g_rand_int_range(dice, 0, JOBS)].job);
    if (move < 8) {
        read_status(history->dir);
    } else if (move < 12) {
        history->cancel_asked = true;
        act_on(history->dir, history->job->array && one_in(2) ? 1 : NO_TASK, ACTION_CANCEL);
    } else if (move < 14) {
        mounted_crash();
        pass_seconds(g_rand_double_range(dice, 0, 100));
        mounted_again(true);
    } else if (move < 22) {
        link_set_up(!one_in(4));
    } else if (move < 25) {
        script.fate[one_in(2) ? CALL_SACCT : CALL_MARKS] = one_in(2) ? FATE_NOT_SENT : FATE_ANSWERED;
    }
    if (one_in(3))
        pass_seconds(g_rand_double_range(dice, 0, 5));
}

/* Whether the end of this task is on record somewhere, even after slurmctld has forgotten it. */
static bool is_on_record(const ModelJob *job, const char *state)
{
    return slurm.accounting ||
           (job->folder->marked && (g_str_equal(state, "COMPLETED") || g_str_equal(state, "FAILED")));
}

static void check(History *history)
{
    const Job *job = job_in(history->dir);
    if (!job_has_ended(job, NO_TASK))
        return;
    CHECK(history, model_has_ended(history->job));
    for (int i = 0; i < history->job->count; i++) {
        const char *truth = history->job->tasks[i].state;
        const char *shown = job_status(job, history->job->array ? i : NO_TASK);
        bool honest_guess =
            g_str_equal(shown, "UNKNOWN") || (history->cancel_asked && g_str_equal(shown, "CANCELLED"));
        CHECK(history, g_str_equal(shown, truth) || (honest_guess && !is_on_record(history->job, truth)));
    }
}

static void play_a_round(void)
{
    slurm.accounting = !one_in(3);
    slurm.remembers = one_in(2) ? 2 : 60;
    slurm.accounting_lag = g_rand_int_range(dice, 0, 20);
    submit_all();
    script.chaos = dice;
    for (int moves = 0; moves < MOVES; moves++) {
        make_a_move();
        for (int i = 0; i < JOBS; i++)
            check(&histories[i]);
    }

    script = (LinkScript){0};
    link_set_up(true);
    pass_seconds(200);
    cr_assert_eq(jobs_listed(cache->jobs)->len, JOBS, "a job shows twice");
    for (History *history = histories; history < histories + JOBS; history++) {
        const char *status = read_status(history->dir);
        check(history);
        CHECK(history, job_has_ended(job_in(history->dir), NO_TASK) == model_has_ended(history->job));
        CHECK(history, history->job->array || model_has_ended(history->job) ||
                           g_str_equal(status, history->job->tasks[0].state));
    }
}

Test(random_jobs, never_end_early_or_wrongly)
{
    random_play(play_a_round, ROUNDS);
}
