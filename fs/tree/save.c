#include "fs/tree/save.h"

#include "cache/desk.h"
#include "cache/events.h"
#include "fs/spec/spec.h"
#include "fs/tree/local.h"
#include "remote/base/work.h"

#include <glib-unix.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    QUIET_MS = 1000,
    COPIER_QUIET_MS = 30000,
    /* How long what is known of an edit serves to explain the next call. */
    MEMORY_MS = 60000,
};

/* How long a reader waits for the answer to a save, before it is shown the state on the way. */
static const gint64 answer_patience = 3 * G_TIME_SPAN_SECOND;
static const gint64 restore_within = 3 * G_TIME_SPAN_SECOND;

typedef enum {
    EDIT_IDLE,
    EDIT_WAITING, /* for its writer */
    EDIT_COMPILING,
} Phase;

typedef struct {
    Tree *tree;
    Job *job;
    Phase phase;
    Process writer;
    pid_t thread;
    bool ordered; /* through ctl */
    bool hurried; /* it waits only for files that are still open */
    char *only_tasks;
    Inspection *ending; /* of a writer that has exited */
    Compilation *compilation;
    int open_files, exit_fd;
    guint timer, exit_source;
    gint64 saved_at;

    pid_t cloner, loser;
    char *loss;
    GBytes *standing;   /* the spec before the change that is being made */
    GBytes *restorable; /* the same, of the last save that was rejected */
    pid_t rejected;
    gint64 rejected_at;
} Edit;

static Edit *edit_find(Tree *tree, const Job *job)
{
    return g_hash_table_lookup(tree->edits, job);
}

static void stop_waiting(Edit *edit)
{
    g_clear_handle_id(&edit->exit_source, g_source_remove);
    g_clear_pointer(&edit->ending, inspection_release);
    if (edit->exit_fd >= 0)
        close(edit->exit_fd);
    edit->exit_fd = -1;
}

static void edit_free(Edit *edit)
{
    g_hash_table_remove(edit->tree->edits, edit->job);
    stop_waiting(edit);
    g_clear_handle_id(&edit->timer, g_source_remove);
    compilation_release(edit->compilation);
    g_bytes_unref(edit->standing);
    g_bytes_unref(edit->restorable);
    job_unref(edit->job);
    g_free(edit->only_tasks);
    g_free(edit->loss);
    g_free(edit);
}

static void begin_compiling(Edit *edit);
static void restart_timer(Edit *edit);

static gboolean on_quiet(void *data)
{
    Edit *edit = data;
    edit->timer = 0;
    if (edit->open_files || edit->ending || edit->phase > EDIT_WAITING)
        restart_timer(edit);
    else if (edit->phase == EDIT_WAITING)
        begin_compiling(edit);
    else
        edit_free(edit);
    return G_SOURCE_REMOVE;
}

static void restart_timer(Edit *edit)
{
    bool seen_to_exit = process_is_copier(&edit->writer) && edit->exit_fd >= 0;
    g_clear_handle_id(&edit->timer, g_source_remove);
    edit->timer = g_timeout_add(edit->phase != EDIT_WAITING ? MEMORY_MS
                                : seen_to_exit              ? COPIER_QUIET_MS
                                                            : QUIET_MS,
                                on_quiet, edit);
}

static Edit *edit_get(Tree *tree, Job *job)
{
    Edit *edit = edit_find(tree, job);
    if (!edit) {
        edit = g_new0(Edit, 1);
        edit->tree = tree;
        edit->job = job_ref(job);
        edit->exit_fd = -1;
        g_hash_table_insert(tree->edits, job, edit);
        restart_timer(edit);
    }
    return edit;
}

static void become_idle(Edit *edit)
{
    stop_waiting(edit);
    g_clear_pointer(&edit->compilation, compilation_release);
    edit->phase = EDIT_IDLE;
    restart_timer(edit);
    outbox_note_save_ended(edit->tree->cache, edit->job);
}

static void reject(Edit *edit, const char *error)
{
    g_autofree char *who = process_describe(&edit->writer);
    outbox_reject(edit->tree->cache, edit->job, error, who);
    become_idle(edit);
}

static void ignore(Edit *edit, const char *why)
{
    g_autofree char *who = process_describe(&edit->writer);
    events_add(edit->tree->cache, edit->job, who, "not submitted: %s", why);
    if (!job_is_draft(edit->job))
        desk_drop(edit->tree->cache->jobs, edit->job, SPEC_NAME);
    become_idle(edit);
}

static void on_compiled(void *data)
{
    Edit *edit = data;
    Tree *tree = edit->tree;
    Compiled *compiled = compilation_result(edit->compilation);
    if (job_is_live(edit->job)) {
        ignore(edit, "the job is live");
        return;
    }
    if (!compiled->plan) {
        reject(edit, compiled->error);
        return;
    }
    Plan *plan = compiled->plan;
    plan->dry_run = !edit->ordered && (plan->dry_run || tree->options->confirm);
    g_autofree char *error = outbox_bind_after(tree->cache, edit->job, plan->after, plan->dry_run);
    g_autofree char *who = process_describe(&edit->writer);
    if (error) {
        reject(edit, error);
        return;
    }
    outbox_submit(tree->cache, edit->job, g_steal_pointer(&compiled->plan), compiled->files, who);
    become_idle(edit);
}

static bool is_writer(const Edit *edit, pid_t who)
{
    return who && (who == edit->thread || who == edit->writer.pid || who == edit->writer.family);
}

/* Why the files that came with this save are not all there, or NULL. */
static char *describe_loss(const Edit *edit)
{
    const Trace *probe = trace_get(edit->tree->probed, edit->thread, MEMORY_MS * G_TIME_SPAN_MILLISECOND);
    if (edit->ordered || process_is_shell(&edit->writer))
        return NULL;
    if (edit->loss && is_writer(edit, edit->loser))
        return g_strdup(edit->loss);
    /* These give up on a folder whose name a file has taken without trying to make it. */
    if (probe && probe->job_key == edit->job->key &&
        (g_str_equal(edit->writer.name, "cp") || g_str_equal(edit->writer.name, "mv")))
        return clone_collision(probe->name);
    return NULL;
}

static void begin_compiling(Edit *edit)
{
    Job *job = edit->job;
    const StagedFile *spec = desk_find(job, SPEC_NAME);
    g_autofree char *loss = describe_loss(edit);
    bool needless = job->stage == STAGE_LOST || g_str_equal(job_status(job, NO_TASK), "COMPLETED");

    stop_waiting(edit);
    text_set(&edit->loss, NULL);
    if (!spec || !S_ISREG(spec->mode)) {
        become_idle(edit);
    } else if (!edit->ordered && is_writer(edit, edit->cloner)) {
        edit->cloner = 0;
        ignore(edit, "it is a copy of another job; edit and save spec.yaml, or `echo submit > ctl`");
    } else if (loss) {
        reject(edit, loss);
    } else if (!edit->ordered && needless && desk_is_unchanged(job)) {
        ignore(edit, "nothing has changed; `echo resubmit > ctl` runs it again");
    } else {
        edit->phase = EDIT_COMPILING;
        edit->compilation = compilation_start(edit->tree, job, edit->only_tasks, on_compiled, edit);
    }
}

static void on_ending_known(void *data)
{
    Edit *edit = data;
    Process ended = edit->writer;

    ended.wait_status = inspection_result(edit->ending)->wait_status;
    g_clear_pointer(&edit->ending, inspection_release);
    if (process_was_killed(&ended))
        save_note_loss(edit->tree, edit->job, ended.family, COPY_CUT_SHORT);
    save_hurry(edit->tree, edit->job);
}

static gboolean on_writer_exit(int fd, GIOCondition condition, void *data)
{
    Edit *edit = data;
    edit->exit_source = 0;
    if (process_is_copier(&edit->writer)) {
        edit->exit_fd = -1;
        edit->ending = inspection_start_ended(edit->writer.family, fd, on_ending_known, edit);
    } else {
        save_hurry(edit->tree, edit->job);
    }
    return G_SOURCE_REMOVE;
}

/* vim answers a failed close by putting the old file back, which looks like a save. */
static bool is_restoration(const Edit *edit, GBytes *text, const Process *writer)
{
    return edit && edit->restorable && edit->rejected == writer->pid && !process_is_shell(writer) &&
           clock_now() - edit->rejected_at < restore_within && g_bytes_equal(text, edit->restorable);
}

char *save_check(Tree *tree, Job *job, GBytes *text, const Process *writer)
{
    char *error = NULL;
    if (is_restoration(edit_find(tree, job), text, writer) || save_is_clone(tree, job, writer->family))
        return NULL;
    g_autoptr(GPtrArray) after = spec_check(text, tree->options->server, &error);
    /* A copier may yet bring the job that this one is after. */
    return after && !process_is_copier(writer) ? outbox_bind_after(tree->cache, job, after, true) : error;
}

/* NULL if a save is already too far along to be replaced. */
static Edit *edit_begin(Tree *tree, Job *job, const Process *writer, pid_t thread)
{
    Edit *edit = edit_get(tree, job);
    if (edit->phase > EDIT_WAITING || job->place != PLACE_JOBS)
        return NULL;
    stop_waiting(edit);
    edit->writer = *writer;
    edit->thread = thread;
    edit->ordered = edit->hurried = false;
    edit->saved_at = clock_now();
    text_set(&edit->only_tasks, NULL);
    return edit;
}

void save_request(Tree *tree, Job *job, const Process *writer, pid_t thread, const char *error)
{
    const StagedFile *spec = desk_find(job, SPEC_NAME);
    Edit *edit = spec && spec->data ? edit_begin(tree, job, writer, thread) : NULL;
    if (!edit)
        return;

    if (job_is_live(job)) {
        ignore(edit, "the job is live");
    } else if (is_restoration(edit, spec->data, writer)) {
        g_clear_pointer(&edit->restorable, g_bytes_unref);
        ignore(edit, "the editor has put back the spec from before the rejected save");
    } else if (error) {
        g_bytes_unref(edit->restorable);
        edit->restorable = g_steal_pointer(&edit->standing);
        edit->rejected = writer->pid;
        edit->rejected_at = clock_now();
        reject(edit, error);
    } else if (process_is_shell(writer)) {
        begin_compiling(edit);
    } else {
        edit->phase = EDIT_WAITING;
        edit->exit_fd = (int)syscall(SYS_pidfd_open, writer->family, 0);
        bool gone = edit->exit_fd < 0 && errno == ESRCH;
        if (edit->exit_fd >= 0)
            edit->exit_source = g_unix_fd_add(edit->exit_fd, G_IO_IN, on_writer_exit, edit);
        restart_timer(edit);
        if (gone)
            save_hurry(tree, job);
    }
}

void save_order(Tree *tree, Job *job, const Process *asker, const char *only_tasks)
{
    Edit *edit = edit_begin(tree, job, asker, asker->pid);
    if (!edit)
        return;
    edit->ordered = true;
    text_set(&edit->only_tasks, only_tasks);
    begin_compiling(edit);
}

void save_hurry(Tree *tree, Job *job)
{
    Edit *edit = edit_find(tree, job);
    if (!edit || edit->phase != EDIT_WAITING)
        return;
    edit->hurried = true;
    if (!edit->open_files)
        begin_compiling(edit);
}

void save_note_spec_change(Tree *tree, Job *job)
{
    Edit *edit = edit_get(tree, job);
    const StagedFile *spec = desk_find(job, SPEC_NAME);

    if (spec && spec->data && g_bytes_get_size(spec->data)) {
        g_bytes_unref(edit->standing);
        edit->standing = g_bytes_ref(spec->data);
    }
    if (edit->phase != EDIT_WAITING)
        return;
    /* A program that has copied a job and now changes the spec means it to run. */
    if (!process_is_copier(&edit->writer))
        edit->cloner = 0;
    become_idle(edit);
}

void save_note_activity(Tree *tree, Job *job, int opened)
{
    Edit *edit = opened > 0 ? edit_get(tree, job) : edit_find(tree, job);
    if (!edit)
        return;
    edit->open_files = MAX(edit->open_files + opened, 0);
    restart_timer(edit);
    if (edit->hurried)
        save_hurry(tree, job);
}

void save_note_loss(Tree *tree, Job *job, pid_t who, const char *why)
{
    Edit *edit = edit_get(tree, job);
    if (g_strcmp0(edit->loss, why) != 0 || edit->loser != who)
        events_add(tree->cache, job, NULL, "%s", why);
    edit->loser = who;
    text_set(&edit->loss, why);
}

void save_note_clone(Tree *tree, Job *job, pid_t who)
{
    edit_get(tree, job)->cloner = who;
}

bool save_is_clone(Tree *tree, const Job *job, pid_t who)
{
    const Edit *edit = edit_find(tree, job);
    return edit && edit->cloner && edit->cloner == who;
}

void save_note_unmount(Tree *tree)
{
    GHashTableIter iter;
    Edit *edit;

    for (g_hash_table_iter_init(&iter, tree->edits); g_hash_table_iter_next(&iter, NULL, (void **)&edit);) {
        struct pollfd exit = {edit->exit_fd, POLLIN};
        if (edit->exit_fd >= 0 && process_is_copier(&edit->writer) && poll(&exit, 1, 0) == 0) {
            save_note_loss(tree, edit->job, edit->writer.family, COPY_CUT_SHORT);
            edit->hurried = true;
        }
    }
}

bool save_is_under_way(Tree *tree, const Job *job)
{
    const Edit *edit = edit_find(tree, job);
    return edit && edit->phase != EDIT_IDLE;
}

static int await_outbox(Request *request, Tree *tree, Job *job, Await what)
{
    OutboxState state = outbox_state(tree->cache, job);
    gint64 now = clock_now(), timeout = tree->options->timeout_ms * G_TIME_SPAN_MILLISECOND;

    if (state == OUTBOX_IDLE || state == OUTBOX_OBSTRUCTED || what <= AWAIT_SAVE)
        return 0;
    if (outbox_is_recording(job) && what == AWAIT_ANSWER)
        return unless_late(request, NOT_YET);
    if (what == AWAIT_ID) {
        request->patient |= state != OUTBOX_SENDING || now - outbox_answered_at(tree->cache) < timeout;
        return NOT_YET;
    }
    /* A dry run has nothing to show on the way. */
    bool brief =
        state == OUTBOX_SENDING && (job_is_draft(job) || now - outbox_saved_at(job) < answer_patience);
    return unless_late(request, state == OUTBOX_CAPTURING || (brief && what != AWAIT_CAPTURE) ? NOT_YET : 0);
}

int save_await(Request *request, Tree *tree, Job *job, Await what)
{
    job = job_latest(job);
    Edit *edit = edit_find(tree, job);

    if (edit && edit->phase == EDIT_WAITING) {
        bool by_writer = is_writer(edit, request->pid);
        bool still_copying = by_writer && (what == AWAIT_NAMES || process_is_copier(&edit->writer));
        if (what == AWAIT_COMPILED || still_copying)
            return 0;
        if (by_writer)
            save_hurry(tree, job);
    }
    if (edit && edit->phase != EDIT_IDLE) {
        bool shows_on_the_way = what == AWAIT_NAMES || what == AWAIT_ANSWER;
        if (shows_on_the_way && clock_now() - request->since >= answer_patience)
            return 0;
        return shows_on_the_way || what == AWAIT_CAPTURE ? unless_late(request, NOT_YET) : NOT_YET;
    }
    return await_outbox(request, tree, job, what);
}

void save_pass_on(Tree *tree, Job *job, Job *successor)
{
    Edit *edit = edit_find(tree, job);
    if (edit && successor) {
        g_hash_table_remove(tree->edits, job);
        g_hash_table_insert(tree->edits, successor, edit);
        edit->job = job_ref(successor);
        job_unref(job);
    } else if (edit) {
        edit_free(edit);
    }
}

bool tree_is_saving(Tree *tree, bool hurry)
{
    g_autoptr(GList) edits = g_hash_table_get_values(tree->edits);
    bool saving = false;

    for (GList *link = edits; link; link = link->next) {
        Edit *edit = link->data;
        if (hurry && (edit->hurried || !process_is_copier(&edit->writer)))
            save_hurry(tree, edit->job);
        saving |= edit->phase != EDIT_IDLE || outbox_state(tree->cache, edit->job) == OUTBOX_SENDING;
    }
    return saving;
}

bool tree_has_edits(Tree *tree)
{
    g_autoptr(GList) jobs = g_hash_table_get_keys(tree->edits);
    for (GList *link = jobs; link; link = link->next)
        if (save_is_under_way(tree, link->data))
            return true;
    return false;
}

void save_forget_all(Tree *tree)
{
    g_list_free_full(g_hash_table_get_values(tree->edits), (GDestroyNotify)edit_free);
}
