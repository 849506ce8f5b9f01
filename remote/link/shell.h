/* One lane's remote shell: brings it from the login to a running serve.sh, and notices when it falls silent.
 */
#pragma once

#include "remote/link/request.h"
#include "remote/link/wire.h"

#define SHELL_GREETING "slurmfs-link"
#define SHELL_LOOP "while IFS= read -r _line; do eval \"$_line\"; done"

/* What /bin/sh -c runs at the far end of the wire. */
#define SHELL_START "echo " SHELL_GREETING " hello 0 0 0 .; " SHELL_LOOP

/* The same for the user's shell to read, be it sh, csh or fish. */
#define SHELL_COMMAND "exec /bin/sh -c '" SHELL_START "'"

typedef enum {
    SHELL_GREETED,   /* sh runs: call shell_ask_login() or shell_serve() */
    SHELL_LOGGED_IN, /* the text is for shell_serve() */
    SHELL_READY,
    SHELL_BUSY, /* an upload moves, and may be holding up other shells of the connection */
    /* The last event. The text is what was printed outside any reply. */
    SHELL_CLOSED,
    SHELL_SILENT,
    SHELL_MUTED, /* it answers, but its stderr does not arrive */
} ShellEvent;

typedef struct Shell Shell;

/* Must not free the shell. */
typedef void (*ShellWatch)(Shell *shell, ShellEvent event, const char *text, void *data);

/* Takes `ends`. The bytes that pass are counted in `totals`. */
Shell *shell_new(WireEnds ends, unsigned timeout_ms, LinkInfo *totals, ShellWatch watch, void *data);

/* Fails what is in flight, for the reason `why`. */
void shell_free(Shell *shell, const char *why);

void shell_ask_login(Shell *shell, bool local);
void shell_serve(Shell *shell, const char *login);

/* Only after SHELL_READY. */
void shell_send(Shell *shell, Request *request);

/* Makes it prove now that it is alive. */
void shell_ping(Shell *shell);

/* Its silence so far is not held against it. */
void shell_excuse(Shell *shell);
