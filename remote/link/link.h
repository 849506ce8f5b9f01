/*
 * The way to the cluster: a persistent /bin/sh on the login node that runs framed requests, over libssh2,
 * OpenSSH or a local shell. It reconnects by itself. Everything here runs on the default main context, and
 * no callback is made from inside the call that asked for it.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Link Link;

typedef enum {
    LINK_AUTO,
    LINK_LIBSSH2,
    LINK_OPENSSH,
    LINK_LOCAL,
} LinkKind;

typedef struct {
    LinkKind kind;
    const char *const *hosts; /* ssh aliases or [user@]host, tried in order; unused by LINK_LOCAL */
    const char *ssh_config;   /* -F as an absolute path, or NULL */
    const char *identity;     /* a further key file, or NULL */
    unsigned timeout_ms;      /* how long a silent cluster is waited for */
    bool interactive;         /* the first login may ask on the terminal */
    /* What cluster_choose() decides by. */
    const char *cluster;      /* the Slurm cluster that the user asked for, or NULL */
    const char *last_cluster; /* LinkInfo's `cluster` when the same jobs were last followed, or NULL */
    bool used_before;         /* jobs were followed before, even if `last_cluster` was not recorded */
    const char *last_version; /* of Slurm, for a login at which it cannot tell; or NULL */
} LinkOptions;

typedef enum {
    LINK_CONNECTING, /* the first attempt has not ended */
    LINK_UP,
    LINK_DOWN,    /* the network failed; it keeps trying */
    LINK_REFUSED, /* a login or host key was refused; it waits for link_reconnect() */
} LinkState;

typedef struct {
    LinkState state;
    guint generation;   /* counts connections */
    const char *host;   /* the one in use, or tried last */
    const char *kind;   /* "libssh2", "openssh" or "local" */
    const char *why;    /* why that kind */
    const char *error;  /* the last failure, one line; or NULL */
    const char *remedy; /* what the user can do about it; or NULL */
    /* Known from the first LINK_UP on; NULL before. */
    const char *user, *home;
    const char *login_sums;      /* a line "NAME CHECKSUM" for each variable of the login */
    const char *slurm_version;   /* "22.05.8"; NULL if the login shell finds no Slurm */
    const char *cluster;         /* the Slurm cluster, or "" for the login node's own; it never changes */
    const char *cluster_warning; /* or NULL */
    bool has_zstd, has_gzip;
    unsigned timeout_ms; /* LinkOptions', or the default */
    guint64 requests, bytes_sent, bytes_received;
} LinkInfo;

typedef enum {
    LANE_SLURM, /* nothing that may take long runs in it, but only beside it */
    LANE_FILES,
    LANE_SUBMIT,
    LANE_COUNT,
} Lane;

typedef enum {
    PRIORITY_ACTION = -2, /* a cancel, and whatever must keep its order with one */
    PRIORITY_STATE,
    PRIORITY_NORMAL, /* submissions and reads; the default */
    PRIORITY_BULK,   /* transfers, and what nobody has asked for yet */
} Priority;

/*
 * `script` is POSIX sh. It runs in a subshell in the home folder, with the login shell's PATH and SLURM_CONF
 * (and what else Slurm's commands and jobs need of a login), `args` as "$@" and `payload` on its input. The
 * requests of a lane are pipelined and run in order, except that one overtakes those of a lower `priority`
 * that have not been sent yet. When one is late, those behind it with the same script and last argument are
 * not run, unless they are `changes`. Everything is copied.
 *
 * SLURM_CLUSTERS names the Slurm cluster, and is unset if that is the login node's own. sacct, sacctmgr and
 * sshare do not read it, so a script passes it on to them; sstat reaches no other cluster.
 *
 * The locale is the user's, so a script that parses text sets LC_ALL. A late script's processes get TERM,
 * except those that have left its process tree or session. One that is to outlive the script must redirect
 * stdout and stderr. `$$` is the lane's shell, and names that start with `link_` or `_` and a small letter
 * are the lane's.
 */
typedef struct {
    Lane lane;
    Priority priority;
    const char *script;
    const char *const *args; /* NULL-terminated, or NULL */
    GBytes *payload;         /* or NULL */
    /* How long the script may run; 0 for the link's. A transfer that moves is not late. */
    unsigned timeout_ms;
    size_t max_output; /* 0 for 64 MiB */
    /* It changes something, so the cluster drops it rather than start it over `timeout_ms` late. */
    bool changes;
    /* It runs beside the lane and holds up no later request. Its answer travels packed. */
    bool slow;
    /*
     * If not 0, the request takes turns with its like: it starts once fewer than this many of them run.
     * Before its main work it runs `eval "$link_await_turn"`, which waits until the one before it has ended
     * or has been at its own for a second; while such a slow one runs, nothing waits. Then it runs
     * `echo "$link_go_on" >&6`, and the lane starts the next; without that word, the lane waits for its end
     * or for `timeout_ms`. It is never killed, and is answered as late after LINK_TURN_TIMEOUTS times
     * `timeout_ms`. None of these times, nor that of `changes`, runs while payloads move or it waits for
     * its start. Its payload never fills the line. Its output is text that ends in one newline, and its
     * stderr is dropped.
     */
    unsigned at_once;
} LinkRequest;

enum {
    LINK_TURN_TIMEOUTS = 4
};

typedef struct {
    /*
     * 0             it ran: see `status`
     * -EHOSTUNREACH it was not run and never will be
     * -ETIMEDOUT    no whole answer came: it may have run, or may yet
     * -EMSGSIZE     it ran and printed more than `max_output`
     */
    int error;
    int status;
    GBytes *out;     /* never NULL */
    const char *err; /* its stderr (64 KB, no last newline), or what `error` means in words; never NULL */
} LinkReply;

/* Called exactly once for each request, also by link_free(). The reply is borrowed. */
typedef void (*LinkDone)(const LinkReply *reply, void *data);

/* Starts connecting. `changed` is called whenever the state changes. */
Link *link_new(const LinkOptions *options, void (*changed)(void *data), void *data);
void link_free(Link *link);

const LinkInfo *link_info(Link *link);

/* Waits while LINK_CONNECTING; fails at once while LINK_DOWN or LINK_REFUSED. */
void link_request(Link *link, const LinkRequest *request, LinkDone done, void *data);

/*
 * Drops the connection, if there is one, and tries again now. The state becomes LINK_CONNECTING, for at most
 * `timeout_ms`. A login that was answered by hand is kept.
 */
void link_reconnect(Link *link);

/*
 * The words of a command for sh that runs the line "$2" in the user's shell on the login node, with "$1" as
 * ssh's -t or -T. It uses this connection's login unless the server has no session to spare, and asks
 * nothing. Its status is 255 if the connection failed. The program must call guest_run_if_asked().
 */
char *link_connect_words(Link *link);
/*
 * That command has failed with this error output. Returns the cause. If it had to log in and was refused, the
 * link stops as after a refusal of its own, since more attempts could get the user banned.
 */
char *link_explain_failure(Link *link, const char *output);

/* The command that logs in again on a terminal, so that link_reconnect() succeeds. NULL for LINK_LOCAL. */
GStrv link_login_command(Link *link);

/* Lines of sh that give a shell of link_connect_words() the PATH and the Slurm cluster of requests. */
char *link_environment(Link *link);
