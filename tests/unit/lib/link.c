#include "tests/unit/lib/link.h"

#include "cache/logs/store.h"
#include "remote/files/probe.h"
#include "remote/files/project.h"
#include "remote/slurm/query.h"
#include "remote/slurm/submit.h"
#include "tests/unit/lib/clock.h"

#include <errno.h>

enum {
    TIMEOUT_MS = 15000
};

struct Link {
    LinkInfo info;
    void (*changed)(void *data);
    void *data;
};

/* A call first runs on the cluster and then is answered. Either step may be missing. */
typedef struct {
    CallKind kind;
    GStrv words;
    bool secrets;
    Action action;
    union {
        LinkDone link;
        SlurmDone slurm;
        void (*probe)(const ProbeReply *reply, void *data);
    } done;
    TransferCallbacks watch;
    void *data;

    int error;
    GPtrArray *results; /* of Record, or of GBytes */
    guint run_timer, answer_timer;
} Call;

LinkScript script;
static Link *the_link;
static bool is_up;
static GQueue calls;
static gint64 lane_runs_at, lane_answers_at;

static void call_free_if_over(Call *call)
{
    if (call->run_timer || call->answer_timer)
        return;
    g_queue_remove(&calls, call);
    g_strfreev(call->words);
    g_clear_pointer(&call->results, g_ptr_array_unref);
    g_free(call);
}

static void add_text(Call *call, char *text)
{
    if (!call->results)
        call->results = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_ptr_array_add(call->results, text_to_bytes(text));
}

/* The staging folder that `path` lies in. */
static ModelFolder *folder_of(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", 4);
    g_autofree char *folder = g_strjoin("/", "", parts[1], parts[2], NULL);
    return model_folder(folder);
}

static char *claim_folder(const char *stage, const char *piece)
{
    return g_strconcat(stage, *piece ? "/" STAGE_PRIVATE "/" : NULL, piece, NULL);
}

/* The tar of a piece has its tasks in the file `slots`, a line each. They must never change. */
static void note_piece(const char *const *args, const char *payload, gsize size)
{
    g_autofree char *path = claim_folder(args[1], args[5]);
    const char *header = memmem(payload, size, "/slots", sizeof "/slots");
    if (!header)
        return;
    g_autofree char *list =
        g_strdelimit(g_strchomp(g_strdup(payload + (header - payload) / 512 * 512 + 512)), "\n", ',');
    ModelFolder *folder = model_folder(path);
    g_autofree char *before = ranges_format(folder->runs);
    ranges_free(folder->runs);
    folder->runs = ranges_parse(list);
    folder->tasks = (int)ranges_count(folder->runs);
    g_autofree char *now = ranges_format(folder->runs);
    g_assert(folder->tasks && (!*before || g_str_equal(before, now)));
}

static gboolean call_run(void *data)
{
    Call *call = data;
    char **words = call->words;
    int error = 0;

    if (call->kind == CALL_CLAIM) {
        g_autofree char *path = claim_folder(words[1], words[5]);
        add_text(call, model_claim(words[0], path, words[3], words[7], call->secrets));
    } else if (call->kind == CALL_SQUEUE || call->kind == CALL_SACCT) {
        call->results = model_rows(call->kind == CALL_SACCT, words[0]);
        error = call->kind == CALL_SACCT && !slurm.accounting ? -EOPNOTSUPP : 0;
    } else if (call->kind == CALL_ACT) {
        error = model_act(call->action, words[0], words[1]);
    } else if (call->kind == CALL_MARKS) {
        for (char **path = words; *path; path++)
            add_text(call, g_strdup(folder_of(*path)->marks->str));
    } else if (call->kind == CALL_SYNC) {
        /* A slow one arrives only as it is answered, and so after a submission that follows it. */
        folder_of(words[0])->synced =
            script.chaos ? g_rand_boolean(script.chaos) : !script.delay_ms[CALL_SYNC];
        if (call->answer_timer && call->watch.captured)
            call->watch.captured(call->watch.data);
        if (call->answer_timer && call->watch.leaving)
            call->watch.leaving(&(TransferReply){0}, call->watch.data);
    } else if (call->kind == CALL_FETCH) {
        folder_of(words[0])->fetches += model_has_ended(folder_of(words[0])->job);
    } else if (words[0] && g_str_has_suffix(words[0], STAGE_SECRETS)) {
        folder_of(words[0])->holds_secrets = false;
    }
    call->error = call->error ? call->error : error;
    call->run_timer = 0;
    call_free_if_over(call);
    return G_SOURCE_REMOVE;
}

static void answer_look(const Call *call)
{
    FileAnswer files[PROBE_MAX_FILES] = {0};
    for (guint i = 0; !call->error && call->words[i]; i++) {
        GBytes *text = call->results->pdata[i];
        guint64 size = g_bytes_get_size(text);
        files[i].state = (FileState){.exists = size, .anchored = size, .size = size};
        files[i].tail = size ? text : NULL;
    }
    size_t count = g_strv_length(call->words);
    call->done.probe(&(ProbeReply){.error = call->error, .files = files, .count = count}, call->data);
}

static gboolean call_answer(void *data)
{
    Call *call = data;
    const char *message = call->error ? "the script says so" : "";
    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    GPtrArray *results = call->error ? NULL : call->results;

    if (call->kind == CALL_SYNC && !call->error)
        folder_of(call->words[0])->synced = true;
    if (call->kind == CALL_CLAIM || call->kind == CALL_FILES)
        call->done.link(&(LinkReply){call->error, 0, results ? results->pdata[0] : nothing, message},
                        call->data);
    else if (call->kind == CALL_MARKS)
        answer_look(call);
    else if (call->kind == CALL_SYNC || call->kind == CALL_FETCH)
        call->watch.done(&(TransferReply){call->error ? -EHOSTUNREACH : 0, message}, call->watch.data);
    else
        call->done.slurm(&(SlurmReply){call->error, message, results}, call->data);
    call->answer_timer = 0;
    call_free_if_over(call);
    return G_SOURCE_REMOVE;
}

/* Mostly short, and now and then seconds. */
static int chaos_delay(void)
{
    return script.chaos ? g_rand_int_range(script.chaos, 0, g_rand_int_range(script.chaos, 0, 8) ? 100 : 4000)
                        : 0;
}

/* The delay after which something happens no earlier than `*last`, which then becomes that moment. */
static int in_order(gint64 *last, int delay_ms)
{
    gint64 now = clock_awake() / 1000;
    *last = MAX(*last + 2, now + delay_ms);
    return (int)(*last - now);
}

/* Takes `call.words`. As on the real link, only actions keep their order, and squeue starts after them. */
static void call_start(Call fields)
{
    Call *call = g_new(Call, 1);
    *call = fields;
    Fate fate = is_up ? script.fate[call->kind] : FATE_NOT_SENT;
    if (script.chaos && is_up && g_rand_int_range(script.chaos, 0, 12) == 0)
        fate = (Fate)g_rand_int_range(script.chaos, 0, FATES);
    bool on_lane = (call->kind == CALL_ACT || call->kind == CALL_SQUEUE) && fate != FATE_NOT_SENT;

    int runs_in = on_lane ? in_order(&lane_runs_at, 10 + chaos_delay()) : 10 + chaos_delay();
    int answers_in = runs_in + 10 + script.delay_ms[call->kind] + chaos_delay();
    if (fate != FATE_ANSWERED)
        answers_in = fate == FATE_NOT_SENT ? 1 : runs_in + TIMEOUT_MS;
    else if (on_lane && call->kind == CALL_ACT)
        answers_in = in_order(&lane_answers_at, answers_in);

    script.calls[call->kind] += is_up;
    call->error = fate == FATE_ANSWERED ? 0 : fate == FATE_NOT_SENT ? -EHOSTUNREACH : -ETIMEDOUT;
    call->run_timer = fate <= FATE_REPLY_LOST ? clock_timer(runs_in, call_run, call) : 0;
    call->answer_timer = clock_timer(answers_in, call_answer, call);
    g_queue_push_tail(&calls, call);
}

static void fail_calls(bool transfers_only)
{
    for (GList *each = calls.head; each;) {
        Call *call = each->data;
        each = each->next;
        if (!call->answer_timer || (transfers_only && call->kind < CALL_SYNC))
            continue;
        g_source_remove(call->answer_timer);
        if (call->kind >= CALL_SYNC || !script.chaos || g_rand_boolean(script.chaos))
            g_clear_handle_id(&call->run_timer, g_source_remove);
        call->error = call->error == -EHOSTUNREACH ? call->error : -ETIMEDOUT;
        call_answer(call);
        each = calls.head;
    }
}

void link_set_up(bool up)
{
    is_up = up;
    if (!the_link)
        return;
    the_link->info.state = up ? LINK_UP : LINK_DOWN;
    the_link->info.generation += up;
    the_link->changed(the_link->data);
    if (!up)
        fail_calls(false);
}

void link_script_reset(void)
{
    while (calls.length) {
        Call *call = calls.head->data;
        g_clear_handle_id(&call->run_timer, g_source_remove);
        g_assert(!call->answer_timer);
        call_free_if_over(call);
    }
    script = (LinkScript){0};
    is_up = true;
}

Link *link_new(const LinkOptions *options, void (*changed)(void *data), void *data)
{
    the_link = g_new(Link, 1);
    *the_link = (Link){{.state = LINK_CONNECTING,
                        .host = "cluster",
                        .kind = "local",
                        .error = "the script says so",
                        .user = "u",
                        .home = "/home/u",
                        .slurm_version = "24.05.1"},
                       changed,
                       data};
    return the_link;
}

void link_free(Link *link)
{
    bool was_up = is_up;
    is_up = false;
    link->info.state = LINK_DOWN;
    fail_calls(false);
    g_clear_pointer(&the_link, g_free);
    is_up = was_up;
}

const LinkInfo *link_info(Link *link)
{
    return &link->info;
}

static GStrv words_of(const char *first, const char *second)
{
    return g_strdupv((char *[]){(char *)first, (char *)second, NULL});
}

void link_request(Link *link, const LinkRequest *request, LinkDone done, void *data)
{
    gsize size = 0;
    const char *payload = request->payload ? g_bytes_get_data(request->payload, &size) : NULL;
    bool claims = strstr(request->script, "claim.$turn");
    if (claims && payload && *request->args[5])
        note_piece(request->args, payload, size);
    call_start((Call){claims ? CALL_CLAIM : CALL_FILES,
                      request->args ? g_strdupv((char **)request->args) : words_of(NULL, NULL),
                      payload && memmem(payload, size, STAGE_SECRETS, strlen(STAGE_SECRETS)),
                      .done.link = done, .data = data});
}

void query_rows(Link *link, const RowQuery *wanted, SlurmDone done, void *data)
{
    g_autofree char *ids = wanted->payload ? text_from_bytes(wanted->payload) : NULL;
    call_start((Call){wanted->source == ROWS_SACCT ? CALL_SACCT : CALL_SQUEUE, words_of(ids, NULL),
                      .done.slurm = done, .data = data});
}

void slurm_act(Link *link, Action action, const char *target, const char *argument, SlurmDone done,
               void *data)
{
    call_start(
        (Call){CALL_ACT, words_of(target, argument), .action = action, .done.slurm = done, .data = data});
}

void probe_start(Link *link, const ProbeRequest *request, void (*done)(const ProbeReply *reply, void *data),
                 void *data)
{
    GStrv paths = g_new0(char *, request->count + 1);
    for (size_t i = 0; i < request->count; i++)
        paths[i] = g_strdup(request->files[i].path);
    call_start((Call){CALL_MARKS, paths, .done.probe = done, .data = data});
}

Projects *projects_new(Link *link, const char *mountpoint, const char *cache_dir, unsigned timeout_ms)
{
    return (Projects *)link;
}

void projects_free(Projects *projects)
{
    fail_calls(true);
}

void projects_sync(Projects *projects, const SyncOrder *order, TransferCallbacks watch)
{
    call_start((Call){CALL_SYNC, words_of(order->copy, NULL), .watch = watch});
}

void projects_fetch(Projects *projects, const FetchOrder *order, TransferCallbacks watch)
{
    call_start((Call){CALL_FETCH, words_of(order->out, NULL), .watch = watch});
}

/* The log cache keeps nothing on disk here, since its thread would make each run differ. */
Store *store_new(const char *folder, guint64 limit)
{
    return (Store *)&script;
}

void store_free(Store *store)
{
}

bool store_has(Store *store, const char *name)
{
    return false;
}

void store_get(Store *store, const char *name, void (*done)(GBytes *blob, void *data), void *data)
{
    g_assert_not_reached();
}

void store_put(Store *store, const char *name, GBytes *blob)
{
}

char *project_digest(const SyncOrder *order, const char *mountpoint, const char *cache_dir, char **error)
{
    return g_strdup("the model's projects never change");
}
