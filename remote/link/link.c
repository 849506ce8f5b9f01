#include "remote/link/link.h"

#include "remote/base/text.h"
#include "remote/link/child.h"
#include "remote/link/cluster.h"
#include "remote/link/connection.h"
#include "remote/link/guest.h"

#include <errno.h>
#include <glib-unix.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT_MS = 15000,
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 30000,
    STABLE_S = 10, /* a connection that lasts this long starts the pauses afresh */
};

/* The order in which facts.sh prints. */
typedef enum {
    FACT_USER,
    FACT_HOME,
    FACT_ZSTD,
    FACT_GZIP,
    FACT_PATH,
    FACT_SLURM_CONF,
    FACT_SLURM_CLUSTERS,
    FACT_SINFO,
    FACT_LOGIN_SUMS,
    FACT_VERSION,
    FACT_OWN_CLUSTER,
    FACT_CLUSTER_COMPLAINT,
    FACT_COUNT,
} Fact;

/* Counted, because a callback may free it. */
struct Link {
    LinkOptions options;
    LinkInfo info;
    void (*changed)(void *data);
    void *data;
    char *why, *error, *remedy, *version, *facts[FACT_COUNT];
    Cluster cluster;

    Master *master;
    Connection *connection;
    char *avoid_libssh2;

    /* A round tries each host once, starting with the one that worked last. */
    guint host, first_host;
    Prompt prompt;
    GString *round_errors;
    unsigned pause_ms;
    gint64 up_since;
    guint retry_timer, patience_timer;
    int wake_fd;
    guint wake_source;

    GQueue waiting;  /* for LINK_UP */
    GQueue finished; /* for their callbacks */
    bool news, closed;
    guint delivery;
};

static void deliver_replies(Link *link, guint most)
{
    for (Request *request; most-- > 0 && (request = g_queue_pop_head(&link->finished));) {
        if (request->done)
            request->done(&request->reply, request->data);
        request_free(request);
    }
}

/* Every callback is made from here, where nothing is half done. */
static gboolean on_delivery(void *data)
{
    Link *link = g_rc_box_acquire(data);
    bool news = link->news;

    link->delivery = 0;
    link->news = false;
    if (news && link->changed)
        link->changed(link->data);
    deliver_replies(link, link->finished.length);
    g_rc_box_release(link);
    return G_SOURCE_REMOVE;
}

static void deliver_soon(Link *link)
{
    if (!link->delivery && !link->closed)
        link->delivery = g_idle_add_full(G_PRIORITY_DEFAULT, on_delivery, link, NULL);
}

static void on_finished(Request *request, void *data)
{
    Link *link = data;
    g_queue_push_tail(&link->finished, request);
    deliver_soon(link);
}

static void dispatch(Link *link, Request *request)
{
    if (link->info.state == LINK_CONNECTING) {
        g_queue_push_tail(&link->waiting, request);
    } else if (link->info.state == LINK_UP) {
        link->info.requests++;
        g_autofree char *setting = cluster_setting(&link->cluster), *script = (char *)request->asked.script;
        request->asked.script = g_strconcat(setting, script, NULL);
        connection_send(link->connection, request);
    } else {
        request_fail(request, -EHOSTUNREACH, "%s", link->error);
    }
}

static void set_state(Link *link, LinkState state)
{
    g_clear_handle_id(&link->patience_timer, g_source_remove);
    link->news |= state != link->info.state;
    link->info.state = state;
    deliver_soon(link);
    while (state != LINK_CONNECTING && link->waiting.length)
        dispatch(link, g_queue_pop_head(&link->waiting));
}

static void set_error(Link *link, const char *error, const char *remedy)
{
    text_set(&link->error, error);
    text_set(&link->remedy, remedy);
    link->info.error = link->error;
    link->info.remedy = link->remedy;
}

static void describe_connection(Link *link)
{
    text_set(&link->why, connection_why(link->connection));
    link->info.why = link->why;
    link->info.kind = connection_kind(link->connection);
}

static void take_facts(Link *link, GBytes *facts)
{
    gsize left = 0;
    const char *at = g_bytes_get_data(facts, &left);

    for (size_t i = 0; i < FACT_COUNT; i++) {
        size_t length = strnlen(at, left), step = MIN(length + 1, left);
        g_autofree char *fact = g_strndup(at, length);
        /* Callers may keep these strings across a reconnection. */
        if (g_strcmp0(fact, link->facts[i]) != 0)
            text_set(&link->facts[i], fact);
        at += step;
        left -= step;
    }
    /* "slurm 23.11.4" or "slurm-wlm 22.05.8". One that is too slow to say so, or lacks its configuration for
     * now, is still there. */
    const char *version = strpbrk(link->facts[FACT_VERSION], G_CSET_DIGITS);
    g_autofree char *number =
        version ? g_strndup(version, strspn(version, G_CSET_DIGITS G_CSET_a_2_z ".-")) : NULL;
    if (number && g_strcmp0(number, link->version) != 0)
        text_set(&link->version, number);
    if (!link->version && *link->facts[FACT_SINFO])
        link->version = g_strdup(link->options.last_version);

    link->info.user = link->facts[FACT_USER];
    link->info.home = link->facts[FACT_HOME];
    link->info.login_sums = link->facts[FACT_LOGIN_SUMS];
    link->info.slurm_version = link->version;
    link->info.has_zstd = *link->facts[FACT_ZSTD];
    link->info.has_gzip = *link->facts[FACT_GZIP];
}

static Failure *settle_cluster(Link *link)
{
    ClusterFacts facts = {link->facts[FACT_SLURM_CLUSTERS], link->facts[FACT_OWN_CLUSTER],
                          link->facts[FACT_CLUSTER_COMPLAINT]};
    Failure *failure = cluster_choose(&link->options, &facts, link->info.host, &link->cluster);
    if (failure)
        return failure;
    text_set((char **)&link->options.last_cluster, link->cluster.name);
    link->info.cluster = link->cluster.name;
    link->info.cluster_warning = link->cluster.warning;
    return NULL;
}

static void on_lost(const Failure *failure, void *data);

static void on_up(GBytes *facts, void *data)
{
    Link *link = data;
    take_facts(link, facts);
    g_autoptr(Failure) failure = settle_cluster(link);
    if (failure) {
        on_lost(failure, link);
        return;
    }
    describe_connection(link);
    if (connection_fell_back(link->connection))
        text_set(&link->avoid_libssh2, link->why);
    link->info.generation++;
    link->up_since = g_get_monotonic_time();
    link->first_host = link->host;
    set_error(link, link->error, NULL);
    set_state(link, LINK_UP);
}

static void try_host(Link *link, guint host)
{
    link->host = host;
    link->info.host = link->options.hosts[host];
    link->connection = connection_new(&(ConnectionOrder){
        .options = &link->options,
        .master = link->master,
        .totals = &link->info,
        .host = link->info.host,
        .prompt = link->prompt,
        .avoid_libssh2 = link->avoid_libssh2,
        .up = on_up,
        .lost = on_lost,
        .data = link,
    });
    if (!link->info.kind)
        describe_connection(link);
}

static void start_round(Link *link, Prompt prompt)
{
    g_clear_handle_id(&link->retry_timer, g_source_remove);
    g_string_truncate(link->round_errors, 0);
    link->prompt = prompt;
    try_host(link, link->first_host);
}

static gboolean on_retry(void *data)
{
    Link *link = data;
    link->retry_timer = 0;
    start_round(link, PROMPT_NEVER);
    return G_SOURCE_REMOVE;
}

static void on_lost(const Failure *failure, void *data)
{
    Link *link = data;
    bool was_up = link->info.state == LINK_UP, final = failure_is_final(failure);
    guint next = (link->host + 1) % g_strv_length((char **)link->options.hosts);

    describe_connection(link);
    connection_free(g_steal_pointer(&link->connection), failure->error);
    if (was_up || final)
        g_string_truncate(link->round_errors, 0);
    g_string_append_printf(link->round_errors, "%s%s", link->round_errors->len ? "; " : "", failure->error);
    /* A login that was answered by hand is worth waiting for: another host would ask again. */
    if (!was_up && !final && next != link->first_host && !master_is_precious(link->master)) {
        try_host(link, next);
        return;
    }

    set_error(link, link->round_errors->str, failure->remedy);
    set_state(link, final ? LINK_REFUSED : LINK_DOWN);
    if (final) {
        link->first_host = link->host;
        return;
    }
    if (was_up && g_get_monotonic_time() - link->up_since > STABLE_S * G_USEC_PER_SEC)
        link->pause_ms = FIRST_PAUSE_MS;
    link->retry_timer = g_timeout_add(link->pause_ms, on_retry, link);
    link->pause_ms = MIN(link->pause_ms * 3 / 2, LONGEST_PAUSE_MS);
}

/* The kernel cancels such a timer when the machine wakes, and when its clock is set. */
static bool await_wake(int fd)
{
    struct itimerspec never = {.it_value.tv_sec = G_MAXINT32};
    return timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL) == 0 ||
           errno == ECANCELED;
}

static gboolean on_wake(int fd, GIOCondition condition, void *data)
{
    Link *link = data;
    guint64 expirations;

    if (read(fd, &expirations, sizeof expirations) >= 0 || !await_wake(fd)) {
        link->wake_source = 0;
        return G_SOURCE_REMOVE;
    }
    link->pause_ms = FIRST_PAUSE_MS;
    if (link->info.state == LINK_UP)
        connection_ping(link->connection);
    else if (link->retry_timer)
        start_round(link, PROMPT_NEVER);
    return G_SOURCE_CONTINUE;
}

Link *link_new(const LinkOptions *options, void (*changed)(void *data), void *data)
{
    Link *link = g_rc_box_new(Link);
    bool named = options->kind != LINK_LOCAL && options->hosts && options->hosts[0];
    char *unnamed[] = {options->kind == LINK_LOCAL ? "local" : "", NULL};

    *link = (Link){
        .options = *options,
        .changed = changed,
        .data = data,
        .master = master_new(),
        .round_errors = g_string_new(NULL),
        .pause_ms = FIRST_PAUSE_MS,
        .wake_fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC),
    };
    link->options.hosts = (const char *const *)g_strdupv(named ? (char **)options->hosts : unnamed);
    link->options.ssh_config = g_strdup(options->ssh_config);
    link->options.identity = g_strdup(options->identity);
    link->options.cluster = g_strdup(options->cluster);
    link->options.last_cluster = g_strdup(options->last_cluster);
    link->options.last_version = g_strdup(options->last_version);
    link->options.timeout_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS;
    link->info.timeout_ms = link->options.timeout_ms;
    if (link->wake_fd >= 0 && await_wake(link->wake_fd))
        link->wake_source = g_unix_fd_add(link->wake_fd, G_IO_IN, on_wake, link);
    start_round(link, options->interactive ? PROMPT_TERMINAL : PROMPT_ASKPASS);
    return link;
}

void link_free(Link *link)
{
    if (!link || link->closed)
        return;
    link->closed = true;
    set_error(link, "the link was closed", NULL);
    connection_free(g_steal_pointer(&link->connection), link->error);
    set_state(link, LINK_DOWN);
    deliver_replies(link, G_MAXUINT);

    g_clear_handle_id(&link->delivery, g_source_remove);
    g_clear_handle_id(&link->retry_timer, g_source_remove);
    g_clear_handle_id(&link->wake_source, g_source_remove);
    if (link->wake_fd >= 0)
        close(link->wake_fd);
    master_free(link->master);
    g_strfreev((char **)link->options.hosts);
    g_free((char *)link->options.ssh_config);
    g_free((char *)link->options.identity);
    g_free((char *)link->options.cluster);
    g_free((char *)link->options.last_cluster);
    g_free((char *)link->options.last_version);
    cluster_clear(&link->cluster);
    for (size_t i = 0; i < FACT_COUNT; i++)
        g_free(link->facts[i]);
    g_string_free(link->round_errors, TRUE);
    g_free(link->avoid_libssh2);
    g_free(link->why);
    g_free(link->error);
    g_free(link->remedy);
    g_free(link->version);
    g_rc_box_release(link);
}

const LinkInfo *link_info(Link *link)
{
    return &link->info;
}

void link_request(Link *link, const LinkRequest *request, LinkDone done, void *data)
{
    Request *copy = request_new(request, link->options.timeout_ms, on_finished, link);
    copy->done = done;
    copy->data = data;
    dispatch(link, copy);
}

static gboolean on_patience_over(void *data)
{
    Link *link = data;
    g_autoptr(Failure) failure = failure_new(FAILURE_NETWORK, link->info.host, "not connected after %g s",
                                             link->options.timeout_ms / 1000.0);
    link->patience_timer = 0;
    set_error(link, failure->error, failure->remedy);
    set_state(link, LINK_DOWN);
    return G_SOURCE_REMOVE;
}

void link_reconnect(Link *link)
{
    if (link->closed)
        return;
    connection_free(g_steal_pointer(&link->connection), "the connection was dropped to make a new one");
    set_state(link, LINK_CONNECTING);
    link->pause_ms = FIRST_PAUSE_MS;
    link->patience_timer = g_timeout_add(link->options.timeout_ms, on_patience_over, link);
    start_round(link, PROMPT_ASKPASS);
}

static GStrv ssh_command(Link *link)
{
    if (link->info.state == LINK_UP)
        return connection_ssh_command(link->connection);
    Target *target = target_new(&link->options, link->info.host);
    GStrv argv = target_command_end(target, master_client_command(target, "none", true), NULL);
    target_unref(target);
    return argv;
}

static void append_word(GString *words, const char *word)
{
    text_append_quoted(words, word);
    g_string_append_c(words, ' ');
}

char *link_connect_words(Link *link)
{
    if (link->options.kind == LINK_LOCAL)
        return g_strdup("/bin/sh -c \"$2\"");
    GString *words = g_string_new(NULL);
    const char *door = link->info.state == LINK_UP ? connection_door(link->connection) : NULL;
    if (door) {
        g_autofree char *program = child_own_program();
        append_word(words, program);
        append_word(words, GUEST_FLAG);
        append_word(words, door);
        g_string_append(words, "\"$1\" \"$2\" ");
    }
    g_auto(GStrv) ssh = ssh_command(link);
    guint count = g_strv_length(ssh), options = count - 1 - g_str_equal(ssh[count - 2], "--");
    for (guint i = 0; i < count; i++) {
        g_string_append(words, i == options ? "-o LogLevel=ERROR \"$1\" " : "");
        append_word(words, ssh[i]);
    }
    return g_string_free(g_string_append(words, "\"$2\""), FALSE);
}

char *link_explain_failure(Link *link, const char *output)
{
    g_autoptr(Failure) failure =
        failure_from_output(link->info.host, output, FAILURE_NETWORK, "the connection was lost");
    if (failure_is_final(failure) && link->info.state == LINK_UP)
        on_lost(failure, link);
    return g_strdup(failure->error);
}

GStrv link_login_command(Link *link)
{
    if (link->options.kind == LINK_LOCAL)
        return NULL;
    Target *target = target_new(&link->options, link->options.hosts[link->first_host]);
    GStrv argv = master_login_command(link->master, target);
    target_unref(target);
    return argv;
}

char *link_environment(Link *link)
{
    static const char *const names[FACT_COUNT] = {[FACT_PATH] = "PATH", [FACT_SLURM_CONF] = "SLURM_CONF"};
    g_autofree char *setting = cluster_setting(&link->cluster);
    GString *line = g_string_new("export");

    for (size_t i = 0; i < FACT_COUNT; i++) {
        if (!names[i] || !link->facts[i] || !*link->facts[i])
            continue;
        g_string_append_printf(line, " %s=", names[i]);
        text_append_quoted(line, link->facts[i]);
    }
    if (!strchr(line->str, '='))
        g_string_append(line, " PATH");
    return g_string_free(g_string_prepend(line, setting), FALSE);
}
