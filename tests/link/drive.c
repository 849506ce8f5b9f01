/*
 * Drives a link from the command line, one step after the other, and prints a line for each result.
 *
 *   drive [-k KIND] [-F CONFIG] [-i KEY] [-t MS] [-I] HOST[,HOST...] STEP...
 *
 *   info             the state and the rest of LinkInfo, once the link is not connecting
 *   await=STATE      waits for up, down or refused
 *   run=SCRIPT       sends a request and waits for every reply; files= does so on the other lane
 *   send=SCRIPT      sends one without waiting; so do slow= and change=
 *   limit=MS         the timeout of later requests
 *   idle=MS          lets the link run
 *   echo=MEGABYTES   prints a checksum, then sends those bytes there and back on both lanes
 *   here=COMMAND     runs a command on this machine, while the link stands still
 *   ssh=COMMAND      runs a command through link_connect_words()
 *   login, reconnect, detach (as a daemon does), wait (for every reply), time=COUNT (mean round trip)
 */
#include "remote/base/text.h"
#include "remote/link/guest.h"
#include "remote/link/link.h"
#include "tests/harness/errno_name.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const states[] = {"connecting", "up", "down", "refused"};
static const char *const kinds[] = {"auto", "libssh2", "openssh", "local"};

static Link *the_link;
static unsigned pending, limit_ms;

static void on_reply(const LinkReply *reply, void *quiet)
{
    size_t size = g_bytes_get_size(reply->out);
    g_autofree char *out =
        size > 4096 ? g_compute_checksum_for_bytes(G_CHECKSUM_MD5, reply->out) : text_from_bytes(reply->out);
    pending--;
    if (reply->error)
        printf("%s: %s\n", errno_name(-reply->error), reply->err);
    else if (!quiet)
        printf("status %d: %s%s\n", reply->status, g_strchomp(out), reply->err);
}

static void send_request(LinkRequest request, bool quiet)
{
    request.timeout_ms = limit_ms;
    pending++;
    link_request(the_link, &request, on_reply, GINT_TO_POINTER(quiet));
}

static void step_wait(const char *unused)
{
    while (pending)
        g_main_context_iteration(NULL, TRUE);
}

static void step_send(const char *script)
{
    send_request((LinkRequest){.script = script}, false);
}

static void step_slow(const char *script)
{
    send_request((LinkRequest){.script = script, .slow = true}, false);
}

static void step_change(const char *script)
{
    send_request((LinkRequest){.script = script, .changes = true}, false);
}

static void step_run(const char *script)
{
    step_send(script);
    step_wait(NULL);
}

static void step_files(const char *script)
{
    send_request((LinkRequest){.lane = LANE_FILES, .script = script}, false);
    step_wait(NULL);
}

static void step_echo(const char *megabytes)
{
    size_t size = strtoul(megabytes, NULL, 10) << 20;
    guint32 *words = g_malloc(size);
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = (guint32)i * 2654435761U;
    g_autoptr(GBytes) payload = g_bytes_new_take(words, size);
    g_autofree char *sum = g_compute_checksum_for_bytes(G_CHECKSUM_MD5, payload);
    printf("status 0: %s\n", sum);
    send_request((LinkRequest){.script = "cat", .payload = payload}, false);
    send_request((LinkRequest){.lane = LANE_FILES, .script = "cat", .payload = payload}, false);
    step_wait(NULL);
}

static void step_time(const char *count)
{
    gint64 start = g_get_monotonic_time();
    long total = strtol(count, NULL, 10);
    for (long i = 0; i < total; i++) {
        send_request((LinkRequest){.script = ":"}, true);
        step_wait(NULL);
    }
    printf("%.2f ms\n", (double)(g_get_monotonic_time() - start) / 1000 / (double)total);
}

static void step_limit(const char *ms)
{
    limit_ms = (unsigned)strtoul(ms, NULL, 10);
}

static void step_info(const char *unused)
{
    const LinkInfo *info = link_info(the_link);
    while (info->state == LINK_CONNECTING)
        g_main_context_iteration(NULL, TRUE);
    printf("%s %s %s #%u (%s)\n", states[info->state], info->host, info->kind, info->generation, info->why);
    if (info->state == LINK_UP)
        printf("user %s, Slurm %s\n", info->user, info->slurm_version ? info->slurm_version : "missing");
    else
        printf("error: %s\nremedy: %s\n", info->error, info->remedy);
}

static void step_await(const char *state)
{
    while (!g_str_equal(states[link_info(the_link)->state], state))
        g_main_context_iteration(NULL, TRUE);
}

static gboolean on_idle_over(void *over)
{
    *(bool *)over = true;
    return G_SOURCE_REMOVE;
}

static void step_idle(const char *ms)
{
    bool over = false;
    g_timeout_add((guint)strtoul(ms, NULL, 10), on_idle_over, &over);
    while (!over)
        g_main_context_iteration(NULL, TRUE);
}

static void execute(char **argv)
{
    int status = -1;
    if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, &status, NULL) || status)
        printf("%s failed\n", argv[0]);
}

static void step_here(const char *command)
{
    execute((char *[]){"sh", "-c", (char *)command, NULL});
}

static void step_ssh(const char *command)
{
    g_autofree char *words = link_connect_words(the_link);
    g_autofree char *environment = link_environment(the_link);
    g_autofree char *line = g_strconcat(environment, "; ", command, NULL);
    execute((char *[]){"sh", "-c", words, "sh", "-T", line, NULL});
}

static void step_login(const char *unused)
{
    g_auto(GStrv) argv = link_login_command(the_link);
    execute(argv);
}

static void step_reconnect(const char *unused)
{
    link_reconnect(the_link);
}

static void step_detach(const char *unused)
{
    if (setsid() < 0)
        printf("setsid failed\n");
}

static const struct {
    const char *name;
    void (*run)(const char *value);
} steps[] = {
    {"await", step_await}, {"change", step_change}, {"detach", step_detach}, {"echo", step_echo},
    {"files", step_files}, {"here", step_here},     {"idle", step_idle},     {"info", step_info},
    {"limit", step_limit}, {"login", step_login},   {"run", step_run},       {"reconnect", step_reconnect},
    {"send", step_send},   {"slow", step_slow},     {"ssh", step_ssh},       {"time", step_time},
    {"wait", step_wait},
};

static bool take_step(const char *word)
{
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        if (strlen(steps[i].name) == length && strncmp(word, steps[i].name, length) == 0) {
            steps[i].run(word + length + (word[length] == '='));
            return true;
        }
    }
    fprintf(stderr, "drive: no step named %s\n", word);
    return false;
}

int main(int argc, char **argv)
{
    guest_run_if_asked(argc, argv);
    LinkOptions options = {.timeout_ms = 15000};

    for (int option; (option = getopt(argc, argv, "+k:F:i:t:I")) != -1;) {
        for (size_t i = 0; option == 'k' && i < G_N_ELEMENTS(kinds); i++)
            if (g_str_equal(optarg, kinds[i]))
                options.kind = (LinkKind)i;
        if (option == 'F')
            options.ssh_config = optarg;
        if (option == 'i')
            options.identity = optarg;
        if (option == 't')
            options.timeout_ms = (unsigned)strtoul(optarg, NULL, 10);
        options.interactive |= option == 'I';
    }
    if (optind >= argc)
        return 2;
    g_auto(GStrv) hosts = g_strsplit(argv[optind++], ",", -1);
    options.hosts = (const char *const *)hosts;
    setlinebuf(stdout);
    the_link = link_new(&options, NULL, NULL);
    while (optind < argc && take_step(argv[optind]))
        optind++;
    link_free(the_link);
    return optind < argc ? 2 : 0;
}
