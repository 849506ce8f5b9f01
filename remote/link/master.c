#include "remote/link/master.h"

#include "remote/base/text.h"
#include "remote/base/words.h"
#include "remote/link/child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    OUTPUT_MOST = 16 * 1024,
    FOLDER_MOST = 60, /* a socket's path has 107 bytes, of which ssh takes 17 for a temporary name */
    LOOK_MS = 10,
    ANSWER_MS = 300 * 1000,
    JUMP_ANSWER_S = 120,
};

struct Master {
    char *socket;       /* of the running master, or NULL */
    char *login_socket; /* where master_login_command() leaves one, or NULL */
    Target *target;     /* of the running master */
    Child *child;       /* NULL for one that the login command made */
    Wire *wire;
    GString *output;
    bool may_ask, asked;
    /* While it logs in: */
    bool on_terminal;
    bool ended;   /* as seen at the last look */
    size_t shown; /* of `output` */
    MasterDone done;
    void *data;
    Failure *failure;
    gint64 deadline;
    guint timer;
};

static bool is_private_folder(const char *path)
{
    struct stat about;
    return (mkdir(path, 0700) == 0 || errno == EEXIST) && lstat(path, &about) == 0 &&
           S_ISDIR(about.st_mode) && about.st_uid == geteuid() && (about.st_mode & 077) == 0;
}

/* ssh would expand or split a path with other characters. */
char *master_socket_path_new(void)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-";
    const char *places[] = {g_getenv("XDG_RUNTIME_DIR"), "/tmp", "/var/tmp", g_get_home_dir()};

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        if (!places[i] || places[i][0] != '/' || places[i][strspn(places[i], plain)])
            continue;
        g_autofree char *folder = g_strdup_printf("%s/.slurmfs-ssh-%u", places[i], geteuid());
        if (strlen(folder) <= FOLDER_MOST && is_private_folder(folder))
            return g_strdup_printf("%s/%08x%08x", folder, g_random_int(), g_random_int());
    }
    return NULL;
}

static bool socket_answers(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = path ? socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;

    if (fd < 0)
        return false;
    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    bool answers = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN;
    close(fd);
    return answers;
}

Master *master_new(void)
{
    Master *master = g_new0(Master, 1);
    master->output = g_string_new(NULL);
    return master;
}

static void stop(Master *master)
{
    if (!master->child && socket_answers(master->socket)) {
        const char *argv[] = {"ssh", "-F", "/dev/null", "-S", master->socket, "-Oexit", "master", NULL};
        child_free(child_spawn(argv, NULL, (WireEnds){-1, -1}, CHILD_FREE, NULL));
    } else if (master->socket) {
        unlink(master->socket);
    }
    g_clear_handle_id(&master->timer, g_source_remove);
    g_clear_pointer(&master->child, child_free);
    g_clear_pointer(&master->wire, wire_free);
    g_clear_pointer(&master->socket, g_free);
    g_clear_pointer(&master->target, target_unref);
    g_clear_pointer(&master->failure, failure_free);
    g_string_truncate(master->output, 0);
    master->asked = false;
}

void master_free(Master *master)
{
    if (!master)
        return;
    stop(master);
    g_free(master->login_socket);
    g_string_free(master->output, TRUE);
    g_free(master);
}

bool master_resume(Master *master, Target *target)
{
    if (socket_answers(master->login_socket)) {
        stop(master);
        master->socket = g_steal_pointer(&master->login_socket);
        master->target = target_ref(target);
        master->asked = true;
    }
    return master_is_precious(master) && g_str_equal(master->target->host, target->host);
}

/* Undoes what a configuration meant for interactive logins would do. */
static Words *plain_command(const Target *target)
{
    Words *builder = target_command(target);
    words_add_many(builder, "-oRemoteCommand=none", "-oRequestTTY=no", "-oPermitLocalCommand=no", NULL);
    /* Older versions of ssh refuse these keywords. */
    if (target_uses(target, "forkafterauthentication"))
        words_add(builder, "-oForkAfterAuthentication=no");
    if (target_uses(target, "stdinnull"))
        words_add(builder, "-oStdinNull=no");
    return builder;
}

static Words *master_command(const Target *target, const char *socket)
{
    Words *builder = plain_command(target);
    words_add_many(builder, "-N", "-x", "-oControlMaster=yes", "-S", socket, "-oClearAllForwardings=yes",
                   "-oServerAliveInterval=15", "-oServerAliveCountMax=6", NULL);
    return builder;
}

static void add_connect_timeout(Words *builder, unsigned seconds)
{
    g_autofree char *option = g_strdup_printf("-oConnectTimeout=%u", seconds);
    words_add(builder, option);
}

static unsigned timeout_seconds(const Target *target)
{
    return (target->timeout_ms + 999) / 1000;
}

Words *master_client_command(const Target *target, const char *socket, bool only_master)
{
    Words *builder = plain_command(target);
    words_add_many(builder, "-oBatchMode=yes", "-oControlMaster=no", "-S", socket ? socket : "none", NULL);
    if (g_str_equal(target_get(target, "sessiontype"), "none"))
        words_add(builder, "-oSessionType=default");
    if (only_master) {
        words_add(builder, "-oProxyCommand=false");
    } else {
        add_connect_timeout(builder, timeout_seconds(target));
        words_add(builder, "-oServerAliveInterval=15");
    }
    return builder;
}

GStrv master_login_command(Master *master, const Target *target)
{
    if (!master->login_socket)
        master->login_socket = master_socket_path_new();
    Words *builder = master_command(target, master->login_socket ? master->login_socket : "none");
    /* It is not this process's child, so it must end by itself once no lane uses it. */
    words_add_many(builder, "-f", "-oControlPersist=60", "-oBatchMode=no", NULL);
    return target_command_end(target, builder, NULL);
}

/* ssh puts a prompt on the terminal, but what the server says around it (a menu, a code to enter) on stderr.
 */
static void show_instructions(Master *master)
{
    const char *text = master->output->str;
    int terminal = open("/dev/tty", O_WRONLY | O_NONBLOCK | O_CLOEXEC);

    for (const char *end; (end = strchr(text + master->shown, '\n'));
         master->shown = (size_t)(end + 1 - text)) {
        g_autofree char *line =
            g_strchomp(g_strndup(text + master->shown, (size_t)(end - text) - master->shown));
        /* What follows is ssh's long warning about a host key. */
        if (g_str_has_prefix(line, "@@@@"))
            master->on_terminal = false;
        if (terminal >= 0 && master->on_terminal && failure_line_is_instruction(line)) {
            g_autofree char *printable = text_printable_lines(line);
            dprintf(terminal, "%s\n", printable);
        }
    }
    if (terminal >= 0)
        close(terminal);
}

static void on_output(bool side, const char *bytes, size_t length, void *data)
{
    Master *master = data;

    for (size_t i = 0; i < length; i++)
        g_string_append_c(master->output, bytes[i] ? bytes[i] : ' ');
    if (master->timer && master->on_terminal)
        show_instructions(master);
    size_t excess = master->output->len - MIN(master->output->len, OUTPUT_MOST);
    g_string_erase(master->output, 0, (gssize)excess);
    master->shown -= MIN(master->shown, excess);
}

static void on_nothing(void *data)
{
}

/* ssh makes the socket once it has logged in, and says nothing. */
static gboolean on_look(void *data)
{
    Master *master = data;
    const char *host = master->target->host, *output = master->output->str;
    Failure *failure = g_steal_pointer(&master->failure);

    /* Its last words may have come since the loop polled, so its end is judged one look later. */
    if (!failure && !master->ended && !child_is_running(master->child)) {
        master->ended = true;
        return G_SOURCE_CONTINUE;
    }
    if (!failure && master->ended)
        failure = failure_from_output(host, output, FAILURE_NETWORK, "ssh could not connect");
    else if (!failure && access(master->socket, F_OK) != 0 && g_get_monotonic_time() < master->deadline)
        return G_SOURCE_CONTINUE;
    else if (!failure && access(master->socket, F_OK) != 0)
        failure = failure_from_output(host, output, FAILURE_NETWORK, "the login did not finish in time");

    master->timer = 0;
    if (failure) {
        stop(master);
    } else {
        /* An open key leaves the same trace as one that took a passphrase; a second factor leaves more. */
        master->asked = master->may_ask &&
                        (!strstr(output, "using \"publickey\".") || strstr(output, "partial success") ||
                         target_uses(master->target, "proxyjump"));
        g_string_truncate(master->output, 0);
    }
    master->done(failure, master->data);
    return G_SOURCE_REMOVE;
}

static bool has_askpass(void)
{
    const char *require = g_getenv("SSH_ASKPASS_REQUIRE");
    return g_getenv("SSH_ASKPASS") && g_strcmp0(require, "never") != 0 &&
           (g_strcmp0(require, "force") == 0 || g_getenv("DISPLAY") || g_getenv("WAYLAND_DISPLAY"));
}

static Failure *spawn(Master *master)
{
    const Target *target = master->target;
    bool jumps = target_uses(target, "proxyjump") || target_uses(target, "proxycommand");
    Words *builder = master_command(target, master->socket);
    g_auto(GStrv) envp = g_get_environ();

    words_add_many(builder, "-oControlPersist=no", "-oLogLevel=VERBOSE", NULL);
    /* The time that a jump host's prompt takes counts as connecting. */
    add_connect_timeout(builder, master->may_ask && jumps ? JUMP_ANSWER_S : timeout_seconds(target));
    if (!master->may_ask) {
        words_add(builder, "-oBatchMode=yes");
        envp = g_environ_setenv(envp, "SSH_ASKPASS_REQUIRE", "never", TRUE);
    }
    g_auto(GStrv) argv = target_command_end(target, builder, NULL);

    WireEnds near, far;
    int result = wire_pair(&near, &far);
    if (result < 0)
        return failure_new(FAILURE_NETWORK, target->host, "cannot start ssh: %s", g_strerror(-result));
    g_autoptr(GError) error = NULL;
    master->wire = wire_new(near, (WireWatch){on_output, on_nothing, on_nothing, master});
    master->child = child_spawn((const char *const *)argv, (const char *const *)envp, far,
                                master->on_terminal ? CHILD_TERMINAL : CHILD_DETACHED, &error);
    wire_ends_close(&far);
    return error ? failure_new(FAILURE_NETWORK, target->host, "cannot start ssh: %s", error->message) : NULL;
}

void master_start(Master *master, Target *target, Prompt prompt, MasterDone done, void *data)
{
    stop(master);
    master->target = target_ref(target);
    master->done = done;
    master->data = data;
    master->may_ask = !target_uses(target, "batchmode") &&
                      (prompt == PROMPT_TERMINAL || (prompt == PROMPT_ASKPASS && has_askpass()));
    master->on_terminal = master->may_ask && prompt == PROMPT_TERMINAL;
    master->shown = 0;
    master->ended = false;
    master->deadline = g_get_monotonic_time() +
                       (master->may_ask ? ANSWER_MS : 2000 * (gint64)timeout_seconds(target)) * 1000;
    master->socket = master_socket_path_new();
    master->failure = master->socket ? spawn(master)
                                     : failure_new(FAILURE_SETUP, target->host,
                                                   "no private folder for ssh's socket can be made in /tmp");
    /* Below the priority of its output, all of which is then read before its end is judged. */
    master->timer = g_timeout_add_full(G_PRIORITY_DEFAULT + 1, LOOK_MS, on_look, master, NULL);
}

void master_release(Master *master)
{
    if (!master_is_precious(master))
        stop(master);
}

bool master_is_precious(Master *master)
{
    return master->asked && socket_answers(master->socket);
}

const char *master_socket(Master *master)
{
    return master->socket;
}

const char *master_output(Master *master)
{
    return master->output->str;
}
