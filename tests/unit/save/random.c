/*
 * Random histories of saving. In each directory a few programs write one after another, while the directories
 * take turns call by call. Programs are killed at any call or cannot be inspected, a release comes late, and
 * the news of an exit comes late or never. Every prefix of a spec here is valid, so a cut one would be
 * submitted.
 */
#include "tests/unit/lib/random.h"

#include "fs/save/save.h"
#include "tests/unit/save/fixture.h"

enum {
    DIRECTORIES = 8,
    HISTORIES_PER_MOUNT = 16,
    MOUNTS = 125,
    MOST_PROGRAMS = 3,
    FILES = 3, /* of a copier; one of them is the spec */
};

typedef enum {
    STEP_OPEN,
    STEP_WRITE,
    STEP_WRITE_REST,
    STEP_FLUSH,
    STEP_RELEASE,
    STEP_RENAME,
    STEP_EXIT,
    STEP_DONE,
} Step;

typedef struct {
    Caller caller;
    Step step;
    Handle *handle;
    int file, files, spec_file;
    bool renames, invalid;
    bool killed, refused;
    bool finished_spec; /* it closed or renamed the spec in a way that could be seen to be good */
    bool exit_pending, exit_lost;
    bool submitted;
    gint64 acted_at, longest_pause;
} Program;

typedef struct {
    char name[16];
    Program programs[MOST_PROGRAMS];
    int count, current;
    gint64 last_key; /* of the last job that was seen submitted */
} History;

static int serial, submissions, kills;

#define CHECK(condition) random_check(condition, #condition, history->name)

static char *spec_of(const Program *program)
{
    return g_strdup_printf("command: p%d\n%s", program->caller.pid,
                           program->invalid ? "colour: red" : "hold: true");
}

static char *file_name(const Program *program, int file)
{
    return file == program->spec_file && !program->renames
               ? g_strdup(SPEC_NAME)
               : g_strdup_printf("f%d-%d", program->caller.pid, file);
}

static void history_begin(History *history)
{
    const Caller shell = caller_new(CALLER_SHELL, 2);
    *history = (History){.count = g_rand_int_range(dice, 1, MOST_PROGRAMS + 1)};
    g_snprintf(history->name, sizeof history->name, "d%d", ++serial);
    cr_assert_eq(call_mkdir(&shell, history->name), 0);

    for (int i = 0; i < history->count; i++) {
        Program *program = &history->programs[i];
        program->caller = caller_new(g_rand_int_range(dice, 0, 3), 100 + ++serial);
        program->files = program->caller.kind == CALLER_COPIER ? FILES : 1;
        program->spec_file = g_rand_int_range(dice, 0, program->files);
        program->renames = one_in(3);
        program->invalid = one_in(6);
        program->exit_lost = one_in(8);
    }
}

/* What must hold of a job at the moment when it is submitted. */
static void check_submission(History *history)
{
    Job *job = job_in(history->name);
    if (job_is_draft(job) || job->key == history->last_key)
        return;
    history->last_key = job->key;
    submissions++;

    Program *author = NULL;
    for (int i = 0; i < history->count; i++) {
        g_autofree char *spec = spec_of(&history->programs[i]);
        if (g_strcmp0(stored(history->name, SPEC_NAME), spec) == 0)
            author = &history->programs[i];
    }
    CHECK(author && author->finished_spec && !author->invalid && !author->submitted);
    author->submitted = true;

    bool undetectable = author->exit_lost || author->longest_pause > 29 * G_TIME_SPAN_SECOND;
    for (int file = 0; file < author->files && !undetectable && !author->refused; file++) {
        g_autofree char *name = file_name(author, file);
        CHECK(file == author->spec_file || (job_files_is_frozen(job, name) &&
                                            staged_file_size(job_files_find(job, name)) == strlen("whole")));
    }
}

static int run_step(History *history, Program *program)
{
    bool is_spec = program->file == program->spec_file;
    g_autofree char *name = file_name(program, program->file),
                    *path = g_build_filename(history->name, name, NULL);
    g_autofree char *spec_path = g_build_filename(history->name, SPEC_NAME, NULL);
    g_autofree char *text = is_spec ? spec_of(program) : g_strdup("whole");
    size_t half = is_spec ? strcspn(text, "\n") : 2;
    Caller caller = program->caller;
    int error = 0;

    switch (program->step) {
    case STEP_OPEN:
        return call_open(&caller, path, "wct", &program->handle);
    case STEP_WRITE:
        text[half] = '\0';
        return call_write(&caller, program->handle, text);
    case STEP_WRITE_REST:
        return call_write(&caller, program->handle, text + half);
    case STEP_FLUSH:
        if (is_spec && one_in(10))
            caller.inspection = CALLER_TIMED_OUT;
        program->finished_spec |= is_spec && !program->renames && caller.inspection == CALLER_INSPECTED;
        error = call_flush(&caller, program->handle);
        CHECK(error == (is_spec && program->finished_spec && program->invalid ? -EINVAL : 0));
        return 0;
    case STEP_RELEASE:
        call_release(g_steal_pointer(&program->handle));
        return 0;
    case STEP_RENAME:
        program->finished_spec |= is_spec && program->renames;
        return is_spec && program->renames ? call_rename(&caller, path, spec_path, true) : 0;
    default:
        return 0;
    }
}

/*
 * The kernel closes a dying program's file. Its release is a step of its own, and may follow the exit's news.
 */
static void kill_program(Program *program)
{
    Caller dying = program->caller;
    dying.failed = dying.killed = program->killed = program->exit_pending = true;
    if (program->handle && program->step <= STEP_FLUSH)
        call_flush(&dying, program->handle);
    program->step = program->handle ? STEP_RELEASE : STEP_DONE;
    kills++;
}

static void advance(History *history, Program *program)
{
    if (!program->killed && program->step < STEP_EXIT && one_in(25)) {
        kill_program(program);
        return;
    }
    exits_are_seen = !program->exit_lost || one_in(2);
    if (run_step(history, program)) {
        program->refused = true;
        program->step = STEP_EXIT;
    } else if (program->killed || program->step == STEP_EXIT) {
        program->exit_pending = true;
        program->step = STEP_DONE;
    } else if (program->step == STEP_RENAME && ++program->file < program->files) {
        program->step = STEP_OPEN;
    } else {
        program->step++;
    }
}

/* Returns whether anything is still to happen. */
static bool history_step(History *history)
{
    bool pending = false;
    for (int i = 0; i < history->count; i++) {
        Program *program = &history->programs[i];
        if (program->acted_at && (program->step != STEP_DONE || program->exit_pending))
            program->longest_pause = MAX(program->longest_pause, clock_now() - program->acted_at);
    }
    check_submission(history);
    for (int i = 0; i < history->count; i++) {
        Program *program = &history->programs[i];
        if (program->exit_pending && one_in(3)) {
            program->exit_pending = false;
            /* A save that begins after this finds its writer gone, and cannot learn why. */
            program->exit_lost |= program->handle && program->file == program->spec_file;
            if (!program->exit_lost)
                report_exit(program->caller.family, program->killed);
        }
        pending |= program->exit_pending;
    }
    if (history->current == history->count)
        return pending;

    Program *program = &history->programs[history->current];
    if (!program->acted_at && job_is_live(job_in(history->name)) && one_in(2))
        end_job(history->name);
    program->acted_at = program->acted_at ? program->acted_at : clock_now();
    advance(history, program);
    history->current += program->step == STEP_DONE;
    return true;
}

/* A good save that nothing came after has been submitted, and no save is left under way. */
static void check_end(History *history)
{
    const Program *last = &history->programs[history->count - 1];
    history_step(history);
    CHECK(save_state(tree, job_in(history->name)) == SAVE_IDLE);
    CHECK(last->submitted || !last->finished_spec || last->invalid || last->killed || last->refused);
}

static void play_side_by_side(void)
{
    History histories[DIRECTORIES];
    for (int i = 0; i < DIRECTORIES; i++)
        history_begin(&histories[i]);

    for (bool busy = true; busy;) {
        busy = false;
        for (int i = 0; i < DIRECTORIES; i++) {
            busy |= history_step(&histories[i]);
            if (one_in(4))
                test_settle();
        }
        pass_seconds(one_in(12) ? 1.5 : 0.005);
        if (one_in(30))
            cr_assert(read_file(histories[g_rand_int_range(dice, 0, DIRECTORIES)].name, "status"));
    }
    pass_seconds(31);
    for (int i = 0; i < DIRECTORIES; i++)
        check_end(&histories[i]);
}

static void play(void)
{
    int before = submissions;
    tree_begin();
    for (int done = 0; done < HISTORIES_PER_MOUNT; done += DIRECTORIES)
        play_side_by_side();
    pass_seconds(61);
    cr_assert_eq(slurm.jobs->len, submissions - before);
    cr_assert_eq(g_hash_table_size(tree->saves), 0);
    tree_end();
}

Test(random, only_whole_saves_are_submitted_and_each_once)
{
    random_play(play, MOUNTS);
    cr_assert_gt(submissions, MOUNTS * HISTORIES_PER_MOUNT / 2);
    cr_assert_gt(kills, MOUNTS * HISTORIES_PER_MOUNT / 4);
}
