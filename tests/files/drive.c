/*
 * files-drive LINK HOST SSH_CONFIG TIMEOUT_MS VERB ARGUMENT...: transfers and log reads without a mount.
 *
 *     sync FROM REMOTE_PATH [copy=NAME|then=COMMAND|exclude=PATTERN|link=PATH|max=BYTES|in_place]...
 *         Each `copy` asks for a sync to ~/stage/NAME with the options before it. `then` runs once the trees
 * have been taken. fetch TO WORKDIR [path=PATTERN|log=PATH|out=PATH]... cat CACHE PATH, tail CACHE PATH...,
 * follow CACHE PATH BYTES
 *
 * With FIGURES set, it reports time and traffic on stderr.
 */
#include "cache/logs/logs.h"
#include "remote/base/words.h"
#include "remote/base/work.h"
#include "remote/files/project.h"
#include "remote/link/guest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    READ_SIZE = 128 * 1024
};

static Link *cluster;
static Projects *projects;
static Logs *logs;
static int running, uncaptured, failures;

static void nothing(void *data)
{
}

static void turn(void)
{
    g_main_context_iteration(NULL, TRUE);
}

static void progressed(const char *text, void *data)
{
    printf("progress: %s\n", text);
    fflush(stdout);
}

static void captured(void *data)
{
    uncaptured--;
}

static void done(const TransferReply *reply, void *data)
{
    printf("%s: %s\n",
           reply->error == -EHOSTUNREACH ? "unreachable"
           : reply->error                ? "failed"
                                         : "ok",
           reply->message);
    if (reply->commit)
        printf("%s %s\n", reply->commit, reply->dirty ? "dirty" : "clean");
    failures += reply->error != 0;
    running--;
}

static const TransferCallbacks watch = {.progress = progressed, .done = done, .captured = captured};

static char *value_of(char *argument, const char *key)
{
    return g_str_has_prefix(argument, key) ? argument + strlen(key) : NULL;
}

static GStrv values_of(char **arguments, const char *key)
{
    g_autoptr(Words) values = words_new();
    for (; *arguments; arguments++)
        if (value_of(*arguments, key))
            words_add(values, value_of(*arguments, key));
    return words_end(values);
}

static void run_sync(char **arguments)
{
    while (link_info(cluster)->state == LINK_CONNECTING)
        turn();
    g_auto(GStrv) excludes = values_of(arguments, "exclude=");
    g_auto(GStrv) links = values_of(arguments, "link=");
    g_autofree char *stage_dir = g_build_filename(link_info(cluster)->home, "stage", NULL);
    SyncOrder order = {.from = arguments[0],
                       .remote_path = arguments[1],
                       .stage_dir = stage_dir,
                       .exclude = excludes,
                       .link = links};
    for (char **argument = arguments + 2, *value; *argument; argument++) {
        order.in_place |= g_str_equal(*argument, "in_place");
        if ((value = value_of(*argument, "max="))) {
            order.max_size = g_ascii_strtoull(value, NULL, 10);
        } else if ((value = value_of(*argument, "copy="))) {
            g_free(order.copy);
            order.copy = g_build_filename(stage_dir, value, STAGE_COPY, NULL);
            running++;
            uncaptured++;
            projects_sync(projects, &order, watch);
        } else if ((value = value_of(*argument, "then="))) {
            while (uncaptured && running)
                turn();
            g_spawn_sync(NULL, (char *[]){"/bin/sh", "-c", value, NULL}, NULL, 0, NULL, NULL, NULL, NULL,
                         NULL, NULL);
        }
    }
    if (!order.copy) {
        running++;
        projects_sync(projects, &order, watch);
    }
    g_free(order.copy);
}

static void run_fetch(char **arguments)
{
    g_auto(GStrv) paths = values_of(arguments, "path=");
    g_auto(GStrv) files = values_of(arguments, "log=");
    g_auto(GStrv) out = values_of(arguments, "out=");
    g_auto(GStrv) delay = values_of(arguments, "again=");
    running++;
    projects_fetch(projects,
                   &(FetchOrder){.to = arguments[0],
                                 .workdir = arguments[1],
                                 .paths = (const char *const *)paths,
                                 .out = out[0],
                                 .logs = (const char *const *)files,
                                 .second_look = delay[0] != NULL,
                                 .delay_ms = delay[0] ? (unsigned)g_ascii_strtoull(delay[0], NULL, 10) : 0},
                   watch);
}

static Log *open_log(const char *path)
{
    Log *log = logs_get(logs, path, "1");
    for (gint64 since = clock_now(); log_refresh(log, LOG_CONTENT, since) == NOT_YET;)
        turn();
    return log;
}

/* Up to the end as it is known. */
static guint64 print_from(Log *log, guint64 offset)
{
    for (size_t size = READ_SIZE; size == READ_SIZE; offset += size) {
        g_autoptr(GBytes) bytes = NULL;
        int error;
        for (gint64 since = clock_now();
             (error = log_read(log, offset, READ_SIZE, since, &bytes)) == NOT_YET;)
            turn();
        if (error) {
            fprintf(stderr, "%s\n", g_strerror(-error));
            failures++;
            break;
        }
        size = g_bytes_get_size(bytes);
        if (size)
            fwrite(g_bytes_get_data(bytes, NULL), 1, size, stdout);
    }
    fflush(stdout);
    return offset;
}

static void run_cat(char **arguments)
{
    g_autoptr(Log) sealed = logs_get(logs, arguments[1], "1");
    log_seal(sealed);
    g_autoptr(Log) log = open_log(arguments[1]);
    print_from(log, 0);
}

static void run_tail(char **arguments)
{
    for (char **path = arguments + 1; *path; path++) {
        g_autoptr(Log) log = logs_get(logs, *path, "1");
        log_prefetch(log, LOG_CONTENT);
    }
    for (char **path = arguments + 1; *path; path++) {
        g_autoptr(Log) log = open_log(*path);
        print_from(log, log_peek(log).size - MIN(log_peek(log).size, 8192));
    }
}

static void run_follow(char **arguments)
{
    g_autoptr(Log) log = open_log(arguments[1]);
    log_follow(log);
    for (guint64 offset = 0; (offset = print_from(log, offset)) < g_ascii_strtoull(arguments[2], NULL, 10);)
        turn();
    log_unfollow(log);
    failures = 0;
}

static const struct {
    const char *name;
    void (*run)(char **arguments);
    bool reads_logs;
} verbs[] = {
    {"sync", run_sync},       {"fetch", run_fetch},         {"cat", run_cat, true},
    {"tail", run_tail, true}, {"follow", run_follow, true},
};

int main(int argc, char **argv)
{
    guest_run_if_asked(argc, argv);
    if (argc < 8)
        return 2;
    const char *kinds[] = {
        [LINK_AUTO] = "auto", [LINK_LIBSSH2] = "libssh2", [LINK_OPENSSH] = "openssh", [LINK_LOCAL] = "local"};
    LinkOptions options = {.hosts = (const char *[]){argv[2], NULL},
                           .ssh_config = argv[3],
                           .timeout_ms = g_ascii_strtoull(argv[4], NULL, 10)};
    while (options.kind < LINK_LOCAL && !g_str_equal(kinds[options.kind], argv[1]))
        options.kind++;
    cluster = link_new(&options, nothing, NULL);
    projects = projects_new(cluster, g_getenv("MNT"), g_get_user_cache_dir(), options.timeout_ms);
    while (link_info(cluster)->state == LINK_CONNECTING)
        turn();

    LinkInfo before = *link_info(cluster);
    gint64 start = clock_now();
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++) {
        if (!g_str_equal(verbs[i].name, argv[5]))
            continue;
        if (verbs[i].reads_logs)
            logs = logs_new(cluster, &(LogsOptions){.cache_dir = argv[6],
                                                    .cache_size = 1 << 30,
                                                    .news = nothing,
                                                    .timeout_ms = 15000});
        verbs[i].run(argv + 6);
    }
    while (running)
        turn();
    if (g_getenv("FIGURES"))
        fprintf(stderr,
                "%" G_GINT64_FORMAT " ms %" G_GUINT64_FORMAT " requests %" G_GUINT64_FORMAT " bytes\n",
                (clock_now() - start) / 1000, link_info(cluster)->requests - before.requests,
                link_info(cluster)->bytes_received - before.bytes_received);
    fflush(stdout);
    projects_free(projects);
    link_free(cluster);
    logs_free(logs);
    return failures != 0;
}
