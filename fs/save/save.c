/*
 * The Save machine. A directory in jobs/ has one from its first change until it has been idle for a minute. A
 * shell's save goes at once. Any other writer may be copying a folder in any order, so its save waits for the
 * rest of the files. Only enter() changes the state.
 *
 *     state            what holds
 *     IDLE             No save is under way. What is known of the last writers is kept.
 *     AWAITING_WRITER  A whole spec is stored and the job is not live. Its writer may bring more files.
 *     AWAITING_FILES   The same, but the writer is done. A file beside the spec is still open for writing.
 *     COMPILING        A worker turns a copy of the spec and files into a plan. Nobody may change them.
 *
 *     from                  event                                                    to
 *     IDLE, AWAITING_*      save_written() by a shell, save_ordered()                COMPILING (1)
 *     IDLE, AWAITING_*      save_written() by another program                        AWAITING_WRITER
 *     IDLE, AWAITING_*      save_written() with an error, or an editor's old spec    IDLE
 *     AWAITING_WRITER       the writer exits or reads the job's state; the unmount   COMPILING (1)
 *     AWAITING_WRITER       the same, while a file is open                           AWAITING_FILES
 *     AWAITING_WRITER       no file is open, and none was touched for a while        COMPILING (1)
 *     AWAITING_FILES        the last file is closed                                  COMPILING (1)
 *     AWAITING_*            save_spec_changing()                                     IDLE
 *     COMPILING             the outbox takes the plan, or the rejection              IDLE
 *     COMPILING             a completed job would run again unchanged                IDLE
 *     any                   the directory is removed                                 IDLE, and freed
 *
 * (1) Or IDLE, if the copy is incomplete or is a clone.
 *
 * Saves do not wait for each other. The outbox orders jobs by `after`, and asks which are still being saved.
 */
#include "fs/save/save.h"

#include "cache/events.h"
#include "cache/jobs/files.h"
#include "fs/save/compile.h"
#include "fs/save/recent.h"
#include "fs/spec/spec.h"
#include "remote/base/clock.h"
#include "remote/base/invariant.h"

enum {
    QUIET_MS = 1000,
    COPIER_QUIET_MS = 30000, /* for a copier whose exit will be seen */
    IDLE_MS = 60000,
};

static const gint64 restore_within = 3 * G_TIME_SPAN_SECOND;

typedef struct {
    Tree *tree;
    Job *job;
    SaveState state;
    int open_files; /* beside the spec, for writing; editors' swap files do not count */
    guint timer;    /* for the quiet in AWAITING_WRITER, and for the end of IDLE */

    /* Of the last save. */
    Caller writer;
    bool ordered;             /* through ctl */
    guint exit_watch;         /* while it awaits, until the writer exits; 0 if that cannot be seen */
    Compilation *compilation; /* while it is COMPILING */

    /* What the directory has seen lately. */
    pid_t cloner;
    GHashTable *failed_writers; /* id, for caller_is() -> why a file of its did not arrive whole */
    GBytes *previous_spec;      /* the spec before the change that is being made */
    GBytes *restorable_spec;    /* the same, of the last save that was rejected at its close */
    pid_t rejected_writer;
    gint64 rejected_at;
} Save;

static Save *find(Tree *tree, const Job *job)
{
    return g_hash_table_lookup(tree->saves, job);
}

static bool is_awaiting(const Save *save)
{
    return save && (save->state == SAVE_AWAITING_WRITER || save->state == SAVE_AWAITING_FILES);
}

static bool awaits_copiers_exit(const Save *save)
{
    return save->exit_watch && save->writer.kind == CALLER_COPIER;
}

static gboolean on_timer(void *data);

static void restart_timer(Save *save)
{
    guint quiet_ms = awaits_copiers_exit(save) ? COPIER_QUIET_MS : QUIET_MS;
    g_clear_handle_id(&save->timer, g_source_remove);
    save->timer = clock_timer(save->state == SAVE_AWAITING_WRITER ? quiet_ms : IDLE_MS, on_timer, save);
}

static void enter(Save *save, SaveState state)
{
    INVARIANT(save->state != SAVE_COMPILING || state == SAVE_IDLE);
    INVARIANT(state != SAVE_AWAITING_FILES || (is_awaiting(save) && save->open_files > 0));
    INVARIANT(state == SAVE_IDLE || (save->job->place == PLACE_JOBS && job_files_find(save->job, SPEC_NAME)));
    INVARIANT(state != SAVE_COMPILING || save->compilation);

    bool ends = save->state != SAVE_IDLE && state == SAVE_IDLE;
    save->state = state;
    if (!is_awaiting(save))
        g_clear_handle_id(&save->exit_watch, g_source_remove);
    restart_timer(save);
    if (ends)
        g_clear_pointer(&save->compilation, compilation_release);
    if (ends && save->job->place == PLACE_JOBS)
        outbox_note_save_ended(save->tree->cache, save->job);
}

static Save *find_or_make(Tree *tree, Job *job)
{
    Save *save = find(tree, job);
    if (!save) {
        save = g_new(Save, 1);
        *save = (Save){tree, job_ref(job), SAVE_IDLE};
        save->failed_writers = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        g_hash_table_insert(tree->saves, job, save);
        restart_timer(save);
    }
    return save;
}

static void save_free(Save *save)
{
    enter(save, SAVE_IDLE);
    g_hash_table_remove(save->tree->saves, save->job);
    g_source_remove(save->timer);
    g_bytes_unref(save->previous_spec);
    g_bytes_unref(save->restorable_spec);
    job_unref(save->job);
    g_hash_table_unref(save->failed_writers);
    g_free(save);
}

static void reject(Save *save, const char *error)
{
    outbox_reject(save->tree->cache, save->job, error, save->writer.label);
    enter(save, SAVE_IDLE);
}

/* Ends a save that submits nothing and is no mistake either. A job that has run shows its own spec again. */
static void ignore(Save *save, const char *why)
{
    events_add(save->tree->cache, save->job, save->writer.label, "not submitted: %s", why);
    if (!job_is_draft(save->job))
        job_files_drop(save->tree->cache->jobs, save->job, SPEC_NAME);
    enter(save, SAVE_IDLE);
}

static void on_compiled(void *data)
{
    Save *save = data;
    Cache *cache = save->tree->cache;
    Compiled *compiled = compilation_result(save->compilation);
    Plan *plan = compiled->plan;

    INVARIANT(save->state == SAVE_COMPILING);
    if (compiled->unchanged) {
        ignore(save, "nothing has changed; `echo resubmit > ctl` runs it again");
        return;
    }
    if (plan && plan->sync && !save->ordered && !save->writer.awaits_capture)
        plan->sync->saved_at = save->writer.went_on_at;
    if (plan)
        plan->dry_run = !save->ordered && (plan->dry_run || save->tree->options->confirm);
    g_autofree char *error =
        plan ? outbox_bind_after(cache, save->job, plan->after, plan->dry_run) : g_strdup(compiled->error);

    /* An ended job can have been requeued meanwhile. */
    if (error && compiled->in_part && save->job->record) {
        ignore(save, error);
    } else if (!compiled->in_part && (job_is_live(save->job) || job_has_live_kept_run(save->job))) {
        ignore(save, "the job is live");
    } else if (error) {
        reject(save, error);
    } else if (plan && plan->runs_nothing) {
        ignore(save, "every point has COMPLETED already; `echo resubmit > ctl` runs them all again");
    } else {
        outbox_submit(cache, save->job, g_steal_pointer(&compiled->plan), compiled->files,
                      save->writer.label);
        enter(save, SAVE_IDLE);
    }
}

static gboolean is_writer(void *id, void *why, void *writer)
{
    return caller_is(writer, GPOINTER_TO_INT(id));
}

/* Why the files that came with this save are not all there, or NULL. */
static char *describe_missing_files(Save *save)
{
    const RecentCall *lookup = recent_last(save->tree, RECENT_LOOKED_UP, save->writer.thread);
    if (save->ordered || save->writer.kind == CALLER_SHELL)
        return NULL;
    const char *failure = g_hash_table_find(save->failed_writers, is_writer, &save->writer);
    if (failure)
        return g_strdup(failure);
    if (save->writer.skips_taken_names && lookup && lookup->job_key == save->job->key)
        return g_strdup_printf(NAME_IS_TAKEN, lookup->name);
    const RecentCall *met = recent_last(save->tree, RECENT_MET_LINK, save->writer.thread);
    if (save->writer.kind == CALLER_COPIER && met && met->job_key == save->job->key &&
        !job_files_find(save->job, met->name))
        return g_strdup_printf(
            "`%s` was not copied, since the earlier run had a file of that name; copy again", met->name);
    return NULL;
}

/* Nothing more is waited for. */
static void conclude_as(Save *save, const char *only_tasks, bool afresh)
{
    Job *job = save->job;
    const StagedFile *spec = job_files_find(job, SPEC_NAME);
    g_autofree char *missing = describe_missing_files(save);
    bool may_have_succeeded = job->life == JOB_LOST || job_state(job, NO_TASK) == STATE_COMPLETED;

    g_hash_table_foreach_remove(save->failed_writers, is_writer, &save->writer);
    if (!spec || !S_ISREG(spec->mode)) {
        enter(save, SAVE_IDLE);
    } else if (!save->ordered && caller_is(&save->writer, save->cloner)) {
        save->cloner = 0;
        ignore(save, "it is a copy of another job; edit and save spec.yaml, or `echo submit > ctl`");
    } else if (missing) {
        reject(save, missing);
    } else {
        bool compare = !save->ordered && may_have_succeeded && !job->purged && job_files_is_unchanged(job);
        save->compilation = compilation_start(save->tree, job, afresh ? NULL : job_last_run(job), only_tasks,
                                              compare, on_compiled, save);
        enter(save, SAVE_COMPILING);
    }
}

static void conclude(Save *save)
{
    conclude_as(save, NULL, false);
}

static gboolean on_timer(void *data)
{
    Save *save = data;
    if (save->open_files || save->state == SAVE_COMPILING)
        return G_SOURCE_CONTINUE;
    if (save->state == SAVE_IDLE)
        save_free(save);
    else
        conclude(save);
    return G_SOURCE_REMOVE;
}

static void stop_awaiting_writer(Save *save)
{
    if (is_awaiting(save) && save->open_files)
        enter(save, SAVE_AWAITING_FILES);
    else if (is_awaiting(save))
        conclude(save);
}

static void on_writer_exit(bool killed, void *data)
{
    Save *save = data;
    INVARIANT(is_awaiting(save));
    save->exit_watch = 0;
    if (killed && save->writer.kind == CALLER_COPIER)
        save_file_failed(save->tree, save->job, save->writer.family, COPY_CUT_SHORT);
    stop_awaiting_writer(save);
}

/* When close() fails, vim and emacs put the old file back, which looks like a save of a valid spec. */
static bool is_restoration(const Save *save, GBytes *text, const Caller *writer)
{
    return save && save->restorable_spec && save->rejected_writer == writer->pid &&
           writer->kind != CALLER_SHELL && clock_now() - save->rejected_at < restore_within &&
           g_bytes_equal(text, save->restorable_spec);
}

char *save_check(Tree *tree, Job *job, GBytes *text, const Caller *writer)
{
    char *error = NULL;
    if (is_restoration(find(tree, job), text, writer) || save_is_clone(tree, job, writer->family))
        return NULL;
    g_autoptr(GPtrArray) after = spec_check(text, tree->options->server, &error);
    /* A copier may yet bring the job that this one is after. */
    return after && writer->kind != CALLER_COPIER ? outbox_bind_after(tree->cache, job, after, true) : error;
}

/* A new save replaces one that waits. NULL if there is one that is too far along for that. */
static Save *begin(Tree *tree, Job *job, const Caller *writer, bool ordered)
{
    Save *save = job->place == PLACE_JOBS ? find_or_make(tree, job) : NULL;
    if (!save || save->state == SAVE_COMPILING)
        return NULL;
    g_clear_handle_id(&save->exit_watch, g_source_remove);
    save->writer = *writer;
    if (!writer->went_on_at)
        save->writer.went_on_at = g_get_real_time();
    save->ordered = ordered;
    return save;
}

void save_written(Tree *tree, Job *job, const Caller *writer, const char *error)
{
    const StagedFile *spec = job_files_find(job, SPEC_NAME);
    Save *save = spec && spec->data ? begin(tree, job, writer, false) : NULL;
    if (!save)
        return;

    if (job_is_live(job)) {
        ignore(save, "the job is live");
    } else if (is_restoration(save, spec->data, writer)) {
        g_clear_pointer(&save->restorable_spec, g_bytes_unref);
        ignore(save, "the editor has put back the spec from before the rejected save");
    } else if (error) {
        g_bytes_unref(save->restorable_spec);
        save->restorable_spec = g_steal_pointer(&save->previous_spec);
        save->rejected_writer = writer->pid;
        save->rejected_at = clock_now();
        reject(save, error);
    } else if (writer->kind == CALLER_SHELL) {
        conclude(save);
    } else {
        save->exit_watch = tree->watch_exit(writer, on_writer_exit, save);
        enter(save, SAVE_AWAITING_WRITER);
        if (tree->unmounted && writer->kind != CALLER_COPIER)
            stop_awaiting_writer(save);
    }
}

void save_ordered(Tree *tree, Job *job, const Caller *caller, const char *only_tasks, bool afresh)
{
    Save *save = begin(tree, job, caller, true);
    if (save)
        conclude_as(save, only_tasks, afresh);
}

void save_writer_done(Tree *tree, Job *job)
{
    stop_awaiting_writer(find(tree, job));
}

void save_spec_changing(Tree *tree, Job *job)
{
    Save *save = find_or_make(tree, job);
    const StagedFile *spec = job_files_find(job, SPEC_NAME);

    if (staged_file_size(spec)) {
        g_bytes_unref(save->previous_spec);
        save->previous_spec = g_bytes_ref(spec->data);
    }
    if (!is_awaiting(save))
        return;
    /* A program that has copied a job and now changes the spec means it to run. */
    if (save->writer.kind != CALLER_COPIER)
        save->cloner = 0;
    enter(save, SAVE_IDLE);
}

void save_file_touched(Tree *tree, Job *job, int opened)
{
    Save *save = opened > 0 ? find_or_make(tree, job) : find(tree, job);
    if (!save)
        return;
    save->open_files = MAX(save->open_files + opened, 0);
    restart_timer(save);
    if (save->state == SAVE_AWAITING_FILES)
        stop_awaiting_writer(save);
}

void save_file_failed(Tree *tree, Job *job, pid_t writer, const char *why)
{
    GHashTable *failed = find_or_make(tree, job)->failed_writers;
    if (g_strcmp0(g_hash_table_lookup(failed, GINT_TO_POINTER(writer)), why) != 0)
        events_add(tree->cache, job, NULL, "%s", why);
    g_hash_table_insert(failed, GINT_TO_POINTER(writer), g_strdup(why));
}

void save_clone_seen(Tree *tree, Job *job, pid_t family)
{
    find_or_make(tree, job)->cloner = family;
}

void save_job_left(Tree *tree, Job *job)
{
    Save *save = find(tree, job);
    if (save && job->successor) {
        g_hash_table_remove(tree->saves, job);
        g_hash_table_insert(tree->saves, job->successor, save);
        save->job = job_ref(job->successor);
        job_unref(job);
    } else if (save) {
        save_free(save);
    }
}

void saves_unmounted(Tree *tree)
{
    g_autoptr(GList) saves = g_hash_table_get_values(tree->saves);
    for (GList *link = saves; link; link = link->next) {
        Save *save = link->data;
        if (awaits_copiers_exit(save))
            save_file_failed(tree, save->job, save->writer.family, COPY_CUT_SHORT);
        stop_awaiting_writer(save);
    }
}

void saves_free(Tree *tree)
{
    g_list_free_full(g_hash_table_get_values(tree->saves), (GDestroyNotify)save_free);
    g_hash_table_unref(tree->saves);
    g_free(tree->recents);
}

SaveState save_state(Tree *tree, const Job *job)
{
    const Save *save = find(tree, job);
    return save ? save->state : SAVE_IDLE;
}

const Caller *save_waiting_writer(Tree *tree, const Job *job)
{
    const Save *save = find(tree, job);
    return is_awaiting(save) ? &save->writer : NULL;
}

bool save_is_clone(Tree *tree, const Job *job, pid_t family)
{
    const Save *save = find(tree, job);
    return save && save->cloner == family;
}

bool saves_pending(Tree *tree, bool until_answered)
{
    g_autoptr(GList) saves = g_hash_table_get_values(tree->saves);
    for (GList *link = saves; link; link = link->next) {
        const Save *save = link->data;
        if (save->state != SAVE_IDLE ||
            (until_answered && outbox_state(tree->cache, save->job) == OUTBOX_SENDING))
            return true;
    }
    return false;
}
