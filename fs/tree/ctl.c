#include "fs/tree/ctl.h"

#include "cache/cache.h"
#include "cache/events.h"
#include "cache/jobs/files.h"
#include "cache/poller/poller.h"
#include "fs/node/member.h"
#include "fs/save/await.h"
#include "fs/save/compile.h"
#include "fs/save/copy_detect.h"
#include "fs/save/save.h"
#include "fs/spec/spec.h"
#include "fs/spec/units.h"
#include "fs/tree/summary.h"
#include "fs/views/facts.h"

#include <string.h>

enum {
    MAX_LINE = 4096,
    LEAST_BUFFER = 512,
};

typedef struct Verb Verb;

/* One line of a write. */
typedef struct {
    Request *request;
    Node *node;
    Job *job; /* after `resubmit`, the new one; NULL for the mount's ctl */
    Cache *cache;
    Requester requester;
    const Verb *verb;
    const char *argument; /* the rest of the line */
} Order;

struct Verb {
    const char *name;
    const char *argument; /* as the help shows it: NULL for none, in brackets if it may be left out */
    int (*run)(const Order *order);
    int variant;
    bool of_tasks; /* a task has it too */
    bool harmless; /* allowed on a read-only mount */
};

static int refuse(const Order *order, int error, const char *why)
{
    events_add(order->cache, order->job, order->requester.who, "%s was refused: %s", order->verb->name, why);
    return error;
}

static int act(const Order *order)
{
    g_autofree char *error = NULL;
    g_autofree char *argument = *order->argument ? g_strdup(order->argument) : NULL;

    if (order->verb->variant == ACTION_UPDATE) {
        g_free(argument);
        if (!(argument = spec_update_argument(order->argument, &error)))
            return refuse(order, -EINVAL, error);
    }
    return control_act(order->cache, order->job, order->node->task, order->verb->variant, argument,
                       order->requester);
}

static int protect(const Order *order)
{
    control_protect(order->cache, order->job, order->verb->variant, order->requester.who);
    return 0;
}

#define IN(phase) (1U << (phase))

/* Those that have ended in one of the phases. NULL if there is none. */
static char *tasks_in(const Job *job, unsigned phases)
{
    g_autoptr(Ranges) found = ranges_new();
    for (int task = -1; (task = ranges_next(job->all_tasks, task)) >= 0;) {
        /* A kept run may yet learn more of a task than the copy says. */
        const Record *row = job_record(job, task);
        bool is_open = row->out && !state_is_final(row->state) && job_has_live_kept_run(job);
        if (phases & IN(job_phase(job, task)) && job_has_ended(job, task) && !is_open)
            ranges_add(found, task);
    }
    return ranges_count(found) ? ranges_format(found) : NULL;
}

static const char *obstacle_to_submit(const Order *order, Job *job, char **tasks)
{
    const Job *last = job_last_run(job);
    bool again = order->verb->variant, failed = g_str_equal(order->argument, "failed");
    bool in_part = *order->argument && last && last->record->shape == SHAPE_ARRAY;
    unsigned phases = IN(PHASE_ERROR) | (failed ? 0 : IN(PHASE_CANCELED) | IN(PHASE_UNKNOWN));

    if (job->place != PLACE_JOBS)
        return "the job is in history/; copy its directory into jobs/ and submit that";
    if (!job_files_find(job, SPEC_NAME))
        return "there is no spec.yaml, nor just one script that starts with #!";
    if (!again && !job_is_draft(job))
        return "the job has been submitted; `resubmit` runs an ended one again";
    if (job_is_submitting(job) || ((job_is_live(job) || job_has_live_kept_run(job)) && !in_part))
        return "the job has not ended; `cancel` it first";
    if (in_part && last->purged)
        return "it was purged, and the other tasks' results with it; `resubmit` runs them all";
    if (in_part && !(*tasks = tasks_in(last, phases)))
        return failed ? "no task has failed" : "every task has completed or is live";
    if (*order->argument && !in_part && !(phases & IN(job_phase(job, NO_TASK))))
        return failed ? "the job has not failed" : "the job has completed, or has not run";
    return NULL;
}

/* Just after a cancel, Slurm has yet to say how each task ended. */
static bool is_settling(const Job *job)
{
    bool settling = job->provisional;
    for (guint i = 0; i < job->kept_runs->len; i++)
        settling |= ((const Job *)job->kept_runs->pdata[i])->provisional;
    return settling;
}

static void add_spec_for_script(Cache *cache, Job *job)
{
    const char *script =
        job_is_draft(job) && !job_files_find(job, SPEC_NAME) ? job_files_lone_script(job) : NULL;
    g_autoptr(json_t) name = text_json(script);
    g_autofree char *quoted = script ? json_dumps(name, JSON_ENCODE_ANY) : NULL;
    g_autoptr(GBytes) spec = script ? text_to_bytes(g_strdup_printf("script: %s\n", quoted)) : NULL;

    if (spec)
        job_files_put(cache->jobs, job, staged_file_new(SPEC_NAME, FILE_MODE, clock_epoch(), spec));
}

static int submit(const Order *order)
{
    Request *request = order->request;
    Tree *tree = order->node->tree;
    Job *job = order->node->parent->job;

    if (*order->argument && !g_str_equal(order->argument, "failed") &&
        !g_str_equal(order->argument, "unfinished"))
        return refuse(order, -EINVAL, "write `resubmit`, `resubmit failed` or `resubmit unfinished`");
    if (!request->progress.begun) {
        g_autofree char *tasks = NULL;
        int error = job_files_load(order->cache->jobs, job);
        if (error || (error = poller_need_job(order->cache, job, request->since)))
            return error;
        if (is_settling(job) && !request->timed_out && cache_is_connected(order->cache)) {
            poller_hurry(order->cache);
            return NOT_YET;
        }
        add_spec_for_script(order->cache, job);
        const char *obstacle = obstacle_to_submit(order, job, &tasks);
        if (obstacle)
            return refuse(order, -EPERM, obstacle);
        g_autofree char *left_out = tasks && g_str_equal(order->argument, "failed")
                                        ? tasks_in(job_last_run(job), IN(PHASE_CANCELED) | IN(PHASE_UNKNOWN))
                                        : NULL;
        if (left_out)
            events_add(order->cache, job, order->requester.who,
                       "resubmit failed leaves out the tasks %s, so the array will not be COMPLETED; "
                       "`resubmit unfinished` runs them",
                       left_out);
        request->progress.begun = true;
        request->progress.earlier_key = tasks && job->record ? job->key : 0;
        save_ordered(tree, job, &request->caller, tasks, order->verb->variant && !tasks);
    }
    /* Once it is SUBMITTING the order has been carried out, even if the cluster is slow to answer. */
    int error = save_await(request, tree, job, AWAIT_ID);
    if (error == NOT_YET && (!request->timed_out || request->wait.no_deadline || job_is_draft(job)))
        return NOT_YET;
    return job->life == JOB_REJECTED || job->key == request->progress.earlier_key ? -EINVAL : 0;
}

static int fetch(const Order *order)
{
    const char *path = order->argument;
    bool at_home = path[0] == '~' && (!path[1] || path[1] == '/');
    g_autofree char *to =
        *path ? g_build_filename(at_home ? g_get_home_dir() : "", path + at_home, NULL) : NULL;
    if (to && !g_path_is_absolute(to))
        return refuse(order, -EINVAL, "the folder must be an absolute or ~ path");
    order->request->wait.no_deadline = true;
    return outbox_fetch(order->cache, order->job, to, order->requester);
}

static int sync_job(const Order *order)
{
    return while_connected(order->request, order->node,
                           outbox_sync_job(order->cache, order->job, order->requester));
}

/* Returns whether the word is one of `purge`. */
static bool take_purge_word(PurgeOrder *purge, const char *word)
{
    if (!purge->job && g_str_has_prefix(word, "older=")) {
        const char *age = word + strlen("older=");
        /* A bare number would be minutes, as in Slurm, where somebody surely means days. */
        purge->older = *age && g_ascii_isalpha(age[strlen(age) - 1]) ? units_seconds(age, 60) : -1;
        return purge->older >= 0;
    }
    purge->force |= g_str_equal(word, "force");
    purge->dry |= g_str_equal(word, "dry");
    return !*word || g_str_equal(word, "force") || g_str_equal(word, "dry");
}

static int purge_folders(const Order *order)
{
    g_auto(GStrv) words = g_strsplit_set(order->argument, " \t", -1);
    g_autofree char *stage_dir = spec_stage_dir(order->node->tree->options->server, cache_home(order->cache));
    PurgeOrder wanted = {.job = order->job, .older = -1, .stage_dir = stage_dir};
    bool valid = true;

    for (GStrv word = words; *word; word++)
        valid &= take_purge_word(&wanted, *word);
    if (!valid || (!order->job && wanted.older < 0))
        return refuse(order, -EINVAL,
                      order->job ? "write `purge`, with `force` or `dry` if you like"
                                 : "write `purge older=14d`, with `force` or `dry` if you like");
    order->request->wait.no_deadline = *order->requester.outcome != NULL;
    return purge(order->cache, &wanted, order->requester);
}

static int refresh(const Order *order)
{
    Progress *progress = &order->request->progress;
    if (!progress->begun)
        cache_expire(order->cache);
    progress->begun = true;
    return poller_refresh(order->cache, order->request->since);
}

static int reconnect(const Order *order)
{
    Progress *progress = &order->request->progress;
    if (!progress->begun) {
        events_add(order->cache, NULL, order->requester.who, "reconnect");
        link_reconnect(order->cache->link);
    }
    progress->begun = true;
    LinkState state = link_info(order->cache->link)->state;
    return state == LINK_CONNECTING ? NOT_YET : state == LINK_UP ? 0 : -EHOSTUNREACH;
}

static bool has_completed(Job *job, void *details)
{
    JobView view = view_of(details, job, NO_TASK, 0);
    return facts_phase(&view) == PHASE_DONE;
}

static int clean(const Order *order)
{
    if (*order->argument && !g_str_equal(order->argument, "completed"))
        return refuse(order, -EINVAL, "write `clean`, or `clean completed`");
    int error = *order->argument
                    ? summary_await_phases(order->request, order->node->tree)
                    : unless_timed_out(order->request, poller_need_all(order->cache, order->request->since));
    if (!error)
        control_clean(order->cache, *order->argument ? has_completed : NULL, order->cache->details,
                      order->requester.who);
    return error;
}

static int cancel(const Order *order)
{
    g_auto(GStrv) words = g_regex_split_simple("[ \t]+", order->argument, G_REGEX_RAW, 0);
    return cancel_many(order->cache, (const char *const *)words, order->requester);
}

static int sync_folder(const Order *order)
{
    Progress *progress = &order->request->progress;
    if (!progress->data) {
        progress->data = compilation_start_sync(order->node->tree, order->argument);
        progress->data_free = (GDestroyNotify)compilation_release;
    }
    const Compiled *result = compilation_result(progress->data);
    order->request->wait.no_deadline = true;
    if (!result)
        return NOT_YET;
    return result->sync ? outbox_sync(order->cache, result->sync, order->requester)
                        : refuse(order, -EINVAL, result->error);
}

static int registry_login(const Order *order)
{
    g_auto(GStrv) words = g_regex_split_simple("[ \t]+", order->argument, G_REGEX_RAW, 0);
    if (g_strv_length(words) != 3)
        return refuse(order, -EINVAL, "write `registry-login HOST USER VARIABLE`");
    /* The word is not repeated, in case it is the password itself. */
    if (!g_getenv(words[2]))
        return refuse(order, -EINVAL, "its last word must name a variable that was exported before mounting");
    return outbox_registry_login(order->cache, words[0], words[1], g_getenv(words[2]), order->requester);
}

static const Verb job_verbs[] = {
    {"cancel", NULL, act, ACTION_CANCEL, .of_tasks = true},
    {"hold", NULL, act, ACTION_HOLD, .of_tasks = true},
    {"release", NULL, act, ACTION_RELEASE, .of_tasks = true},
    {"requeue", NULL, act, ACTION_REQUEUE, .of_tasks = true},
    {"signal", "SIG", act, ACTION_SIGNAL, .of_tasks = true},
    {"set", "KEY=VALUE", act, ACTION_UPDATE, .of_tasks = true},
    {"submit", NULL, submit, false},
    {"resubmit", "[failed|unfinished]", submit, true},
    {"fetch", "[DIR]", fetch, .harmless = true},
    {"sync", NULL, sync_job},
    {"purge", "[force] [dry]", purge_folders},
    {"protect", NULL, protect, true},
    {"unprotect", NULL, protect, false},
    {NULL},
};

static const Verb mount_verbs[] = {
    {"refresh", NULL, refresh, .harmless = true},
    {"reconnect", NULL, reconnect, .harmless = true},
    {"clean", "[completed]", clean},
    {"cancel", "all|pending|GLOB...", cancel},
    {"purge", "older=AGE [force] [dry]", purge_folders},
    {"sync", "DIR", sync_folder},
    {"registry-login", "HOST USER VARIABLE", registry_login},
    {NULL},
};

static bool offers(const Node *node, const Verb *verb)
{
    return node->task == NO_TASK || verb->of_tasks;
}

static int refuse_unknown(Node *node, const Verb *verbs, const char *word, const char *who)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (const Verb *verb = verbs; verb->name; verb++)
        if (offers(node, verb))
            g_string_append_printf(known, "%s%s%s%s", known->len ? ", " : "", verb->name,
                                   verb->argument ? " " : "", verb->argument ? verb->argument : "");
    events_add(node->tree->cache, node->job, who, "ctl: `%.40s` is not one of: %s", word, known->str);
    return -EINVAL;
}

static int run_line(Request *request, Node *node, char *line, Requester requester)
{
    const Verb *verbs = node->job ? job_verbs : mount_verbs, *verb = verbs;
    if (strlen(line) > MAX_LINE) {
        events_add(node->tree->cache, node->job, requester.who, "ctl: a line may have %d bytes at most",
                   MAX_LINE);
        return -E2BIG;
    }
    g_strstrip(line);
    char *argument = line + strcspn(line, " \t");
    if (*argument)
        *argument++ = '\0';
    if (!*line)
        return 0;

    while (verb->name && !(g_str_equal(verb->name, line) && offers(node, verb)))
        verb++;
    if (!verb->name)
        return refuse_unknown(node, verbs, line, requester.who);
    Job *job = node->job && node->parent->in_jobs ? job_latest(node->job) : node->job;
    Order order = {request, node, job, node->tree->cache, requester, verb, g_strchug(argument)};
    if (*argument ? !verb->argument : verb->argument && verb->argument[0] != '[') {
        g_autofree char *usage = g_strdup_printf("write `%s%s%s`", verb->name, verb->argument ? " " : "",
                                                 verb->argument ? verb->argument : "");
        return refuse(&order, -EINVAL, usage);
    }
    if (node->tree->options->read_only && !verb->harmless)
        return refuse(&order, -EROFS, "the mount is read-only");
    return verb->run(&order);
}

/*
 * The first line that fails ends it. With `cut`, the last line goes on in the next write, and waits in the
 * handle: half of `set time=10h` must not be carried out.
 */
static int run_text(Request *request, Handle *handle, const char *more, bool cut)
{
    Node *node = handle->node;
    g_autofree char *text = g_strconcat(handle->data ? handle->data : "", more, NULL);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    guint count = g_strv_length(lines);
    char *rest = cut && count ? lines[count - 1] : NULL;

    int error = request_need_caller(request);
    while (!error && request->lines_done < count - (rest && strlen(rest) <= MAX_LINE) &&
           !(error = run_line(request, node, lines[request->lines_done], request_requester(request)))) {
        request->lines_done++;
        request_clear_progress(request);
    }
    if (error != NOT_YET) {
        g_free(handle->data);
        handle->data = rest && (!error || error == -E2BIG) ? g_strndup(rest, MAX_LINE + 1) : NULL;
    }
    return error;
}

/*
 * stdio writes a long text in full buffers, which cut a line anywhere. `printf cancel` ends without a newline
 * too, so a write counts as cut only if its size is that of a buffer.
 */
static int ctl_write(Request *request, Handle *handle, guint64 offset, GBytes *data)
{
    g_autofree char *text = text_from_bytes(data);
    size_t size = g_bytes_get_size(data);
    return strlen(text) == size ? run_text(request, handle, text, size % LEAST_BUFFER == 0) : -EINVAL;
}

static int ctl_flush(Request *request, Handle *handle)
{
    return handle->data && *(char *)handle->data ? run_text(request, handle, "", false) : 0;
}

static void ctl_release(Handle *handle)
{
    g_free(handle->data);
}

static int ctl_open(Request *request, Handle *handle)
{
    Node *node = handle->node;
    handle->direct = true;
    /*
     * The kernel locks an inode during a write, so a `cancel` would wait, unkillable, behind a long `fetch`.
     * So a second writer gets a new inode.
     */
    if (handle->writes && node->handles && !request->estale_retry) {
        node_detach(node);
        return -ESTALE;
    }
    if (!node->job)
        return 0;
    if (!handle->writes)
        return copy_open(request, handle);
    int error = save_await(request, node->tree, node->job, AWAIT_SAVE);
    if (!error)
        error = save_await(request, node->tree, node->job, AWAIT_ANSWER);
    return error ? error : !request->estale_retry && member_is_stale(node) ? -ESTALE : 0;
}

/*
 * GLib and vim write a file with several links in place, where they would rename another over it. And an
 * editor asks before it overwrites one whose time has changed.
 */
static int ctl_stat(Request *request, Node *node, Attributes *out)
{
    out->links = 2;
    out->mtime = node->tree->mounted_at;
    return 0;
}

const NodeType ctl_type = {
    .stat = ctl_stat,
    .is_stale = member_is_stale,
    .change = node_ignore_change,
    .open = ctl_open,
    .handle = {.write = ctl_write, .flush = ctl_flush, .release = ctl_release},
};
