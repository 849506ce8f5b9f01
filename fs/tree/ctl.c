#include "fs/tree/item.h"

#include "cache/desk.h"
#include "cache/events.h"
#include "cache/history.h"
#include "cache/poller/poller.h"
#include "fs/spec/spec.h"
#include "fs/tree/local.h"
#include "fs/tree/save.h"

#include <fcntl.h>
#include <string.h>

enum {
    MAX_LINE = 4096,
    LEAST_BUFFER = 512,
};

typedef struct Verb Verb;

/* One line of a write. */
typedef struct {
    Request *request;
    Item *item;
    Job *job; /* after `resubmit`, the new one; NULL for the mount's ctl */
    Cache *cache;
    Asker asker;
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
    events_add(order->cache, order->job, order->asker.who, "%s was refused: %s", order->verb->name, why);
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
    return control_act(order->cache, order->job, order->item->task, order->verb->variant, argument,
                       order->asker);
}

static int protect(const Order *order)
{
    control_protect(order->cache, order->job, order->verb->variant, order->asker.who);
    return 0;
}

/* NULL if there is none. */
static char *tasks_in_phase(const Job *job, const char *phase)
{
    g_autoptr(Ranges) found = ranges_new();
    for (int task = -1; (task = ranges_next(job->all_tasks, task)) >= 0;)
        if (g_str_equal(state_phase(job_status(job, task)), phase))
            ranges_add(found, task);
    return ranges_count(found) ? ranges_format(found) : NULL;
}

/* Dependents follow the new run, and will not wait for these. */
static void note_left_out(const Order *order, Job *job, const char *phase, const char *state)
{
    g_autofree char *tasks = tasks_in_phase(job, phase);
    if (tasks)
        events_add(order->cache, job, order->asker.who, "resubmit failed leaves out the %s tasks %s", state,
                   tasks);
}

static const char *obstacle_to_submit(const Order *order, const Job *job, char **tasks)
{
    bool again = order->verb->variant, array = job->record && job->record->shape == SHAPE_ARRAY;

    if (job->place != PLACE_JOBS)
        return "the job is in history/; copy its directory into jobs/ and submit that";
    if (!desk_find(job, SPEC_NAME))
        return "there is no spec.yaml";
    if (!again && !job_is_draft(job))
        return "the job has been submitted; `resubmit` runs an ended one again";
    if (job_is_live(job))
        return "the job has not ended; `cancel` it first";
    if (*order->argument && array && !(*tasks = tasks_in_phase(job, "error")))
        return "no task has failed";
    if (*order->argument && !array && !g_str_equal(state_phase(job_status(job, NO_TASK)), "error"))
        return "the job has not failed";
    return NULL;
}

static int submit(const Order *order)
{
    Request *request = order->request;
    Tree *tree = order->item->tree;
    Call *call = call_of(request);
    Job *job = item_of(order->item->node.parent)->job;

    if (*order->argument && !g_str_equal(order->argument, "failed"))
        return refuse(order, -EINVAL, "write `resubmit` or `resubmit failed`");
    if (!call->begun) {
        g_autofree char *tasks = NULL;
        int error = jobs_load(order->cache->jobs, job);
        if (error || (error = poller_need_job(order->cache, job, request->since)))
            return error;
        const char *obstacle = obstacle_to_submit(order, job, &tasks);
        if (obstacle)
            return refuse(order, -EPERM, obstacle);
        if (tasks) {
            note_left_out(order, job, "canceled", "CANCELLED");
            note_left_out(order, job, "unknown", "UNKNOWN");
        }
        call->begun = true;
        save_order(tree, job, inspection_result(call->inspection), tasks);
    }
    /* Once it is SUBMITTING the order has been carried out, even if the cluster is slow to answer. */
    int error = save_await(request, tree, job, AWAIT_ID);
    if (error == NOT_YET && (!request->late || request->patient || job_is_draft(job)))
        return NOT_YET;
    return job->stage == STAGE_REJECTED ? -EINVAL : 0;
}

static int fetch(const Order *order)
{
    g_autofree char *to = *order->argument ? local_path(order->argument) : NULL;
    if (*order->argument && !to)
        return refuse(order, -EINVAL, "the folder must be an absolute or ~ path");
    order->request->patient = true;
    return chores_fetch(order->cache, order->job, to, order->asker);
}

static int refresh(const Order *order)
{
    Call *call = call_of(order->request);
    if (!call->begun) {
        details_expire(order->cache->details);
        history_expire(order->cache);
    }
    call->begun = true;
    return poller_refresh(order->cache, order->request->since);
}

static int reconnect(const Order *order)
{
    Call *call = call_of(order->request);
    if (!call->begun) {
        events_add(order->cache, NULL, order->asker.who, "reconnect");
        link_reconnect(order->cache->link);
    }
    call->begun = true;
    LinkState state = link_info(order->cache->link)->state;
    return state == LINK_CONNECTING ? NOT_YET : state == LINK_UP ? 0 : -EHOSTUNREACH;
}

static int clean(const Order *order)
{
    int error = unless_late(order->request, poller_need_all(order->cache, order->request->since));
    if (!error)
        control_clean(order->cache, order->asker.who);
    return error;
}

static int sync_folder(const Order *order)
{
    Call *call = call_of(order->request);
    if (!call->extra) {
        call->extra = compilation_start_sync(order->item->tree, order->argument);
        call->extra_free = (GDestroyNotify)compilation_release;
    }
    const Compiled *result = compilation_result(call->extra);
    order->request->patient = true;
    if (!result)
        return NOT_YET;
    return result->sync ? chores_sync(order->cache, result->sync, order->asker)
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
    return chores_registry_login(order->cache, words[0], words[1], g_getenv(words[2]), order->asker);
}

static const Verb job_verbs[] = {
    {"cancel", NULL, act, ACTION_CANCEL, .of_tasks = true},
    {"hold", NULL, act, ACTION_HOLD, .of_tasks = true},
    {"release", NULL, act, ACTION_RELEASE, .of_tasks = true},
    {"requeue", NULL, act, ACTION_REQUEUE, .of_tasks = true},
    {"signal", "SIG", act, ACTION_SIGNAL, .of_tasks = true},
    {"set", "KEY=VALUE", act, ACTION_UPDATE, .of_tasks = true},
    {"submit", NULL, submit, false},
    {"resubmit", "[failed]", submit, true},
    {"fetch", "[DIR]", fetch, .harmless = true},
    {"protect", NULL, protect, true},
    {"unprotect", NULL, protect, false},
    {NULL},
};

static const Verb mount_verbs[] = {
    {"refresh", NULL, refresh, .harmless = true},
    {"reconnect", NULL, reconnect, .harmless = true},
    {"clean", NULL, clean},
    {"sync", "DIR", sync_folder},
    {"registry-login", "HOST USER VARIABLE", registry_login},
    {NULL},
};

static bool offers(const Item *item, const Verb *verb)
{
    return item->task == NO_TASK || verb->of_tasks;
}

static int refuse_unknown(Item *item, const Verb *verbs, const char *word, const char *who)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (const Verb *verb = verbs; verb->name; verb++)
        if (offers(item, verb))
            g_string_append_printf(known, "%s%s%s%s", known->len ? ", " : "", verb->name,
                                   verb->argument ? " " : "", verb->argument ? verb->argument : "");
    events_add(item->tree->cache, item->job, who, "ctl: `%.40s` is not one of: %s", word, known->str);
    return -EINVAL;
}

static int run_line(Request *request, Item *item, char *line, Asker asker)
{
    const Verb *verbs = item->job ? job_verbs : mount_verbs, *verb = verbs;
    if (strlen(line) > MAX_LINE) {
        events_add(item->tree->cache, item->job, asker.who, "ctl: a line may have %d bytes at most",
                   MAX_LINE);
        return -E2BIG;
    }
    g_strstrip(line);
    char *argument = line + strcspn(line, " \t");
    if (*argument)
        *argument++ = '\0';
    if (!*line)
        return 0;

    while (verb->name && !(g_str_equal(verb->name, line) && offers(item, verb)))
        verb++;
    if (!verb->name)
        return refuse_unknown(item, verbs, line, asker.who);
    Job *job = item->job && item_of(item->node.parent)->follows ? job_latest(item->job) : item->job;
    Order order = {request, item, job, item->tree->cache, asker, verb, g_strchug(argument)};
    if (*argument ? !verb->argument : verb->argument && verb->argument[0] != '[') {
        g_autofree char *usage = g_strdup_printf("write `%s%s%s`", verb->name, verb->argument ? " " : "",
                                                 verb->argument ? verb->argument : "");
        return refuse(&order, -EINVAL, usage);
    }
    if (item->tree->options->read_only && !verb->harmless)
        return refuse(&order, -EROFS, "the mount is read-only");
    return verb->run(&order);
}

static void next_line(Call *call)
{
    call->step++;
    call->begun = false;
    g_clear_pointer(&call->ticket, ticket_release);
    if (call->extra)
        call->extra_free(g_steal_pointer(&call->extra));
}

/*
 * The first line that fails ends it. With `cut`, the last line goes on in the next write, and waits in the
 * handle: half of `set time=10h` must not be carried out.
 */
static int run_text(Request *request, Handle *handle, const char *more, bool cut)
{
    Item *item = item_of(handle->node);
    g_autofree char *text = g_strconcat(handle->data ? handle->data : "", more, NULL);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    guint count = g_strv_length(lines);
    char *rest = cut && count ? lines[count - 1] : NULL;
    Call *call = call_of(request);
    Asker asker;

    int error = call_asker(request, item->tree, &asker);
    while (!error && call->step < count - (rest && strlen(rest) <= MAX_LINE))
        if (!(error = run_line(request, item, lines[call->step], asker)))
            next_line(call);
    if (error != NOT_YET) {
        g_free(handle->data);
        handle->data = rest && (!error || error == -E2BIG) ? g_strndup(rest, MAX_LINE + 1) : NULL;
    }
    return error;
}

/* `printf cancel` ends in no newline either, but only a full buffer has a round size. */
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
    Item *item = item_of(handle->node);
    handle->direct = true;
    if (!item->job)
        return 0;
    if ((handle->flags & O_ACCMODE) == O_RDONLY)
        return clone_open(request, handle);
    int error = save_await(request, item->tree, item->job, AWAIT_SAVE);
    if (!error)
        error = save_await(request, item->tree, item->job, AWAIT_ANSWER);
    return error ? error : !request->again && item_is_stale(handle->node) ? -ESTALE : 0;
}

static int ctl_change(Request *request, Node *node, const Change *change)
{
    return 0;
}

const NodeType ctl_type = {
    .stat = empty_stat,
    .is_stale = item_is_stale,
    .change = ctl_change,
    .open = ctl_open,
    .handle = {.write = ctl_write, .flush = ctl_flush, .release = ctl_release},
};
