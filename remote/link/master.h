/*
 * The link's own OpenSSH ControlMaster, so that one login serves both lanes, rsync and shells. It outlasts a
 * connection if its login took a password or second factor, which nobody may be there to give again.
 */
#pragma once

#include "remote/base/words.h"
#include "remote/link/target.h"

typedef struct Master Master;

typedef enum {
    PROMPT_NEVER,
    PROMPT_ASKPASS, /* if the environment provides one */
    PROMPT_TERMINAL,
} Prompt;

/* `failure` is NULL on success, else the callee's. */
typedef void (*MasterDone)(Failure *failure, void *data);

/* A new name in a folder that only the user can enter. NULL if there is no such place. */
char *master_socket_path_new(void);

Master *master_new(void);
void master_free(Master *master);

/* Whether a master for the host runs already, be it one that master_login_command() made. */
bool master_resume(Master *master, Target *target);

/* Logs in. `done` is called once and never from inside this call, unless master_release() comes first. */
void master_start(Master *master, Target *target, Prompt prompt, MasterDone done, void *data);

/* The connection is over: ends the master, unless it is precious. */
void master_release(Master *master);

/* Whether it runs, and could not be replaced without asking the user. */
bool master_is_precious(Master *master);

const char *master_socket(Master *master);

/* What it has printed since its login. */
const char *master_output(Master *master);

GStrv master_login_command(Master *master, const Target *target);

/*
 * The start of an ssh command that asks nothing. It goes through the master at `socket`, or none if NULL.
 * With `only_master` it fails where ssh would quietly log in afresh.
 */
Words *master_client_command(const Target *target, const char *socket, bool only_master);
