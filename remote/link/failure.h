/* Why a connection could not be made or kept, in words for the user. Pure. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    FAILURE_NETWORK,
    FAILURE_NAME,
    FAILURE_SHELL,
    FAILURE_SLURM,
    /* From here on, trying again cannot help, and may get the user banned. */
    FAILURE_LOGIN,
    FAILURE_KEY_UNKNOWN,
    FAILURE_KEY_CHANGED,
    FAILURE_KEY_REVOKED,
    FAILURE_SETUP,
    FAILURE_LIBSSH2,
    FAILURE_OTHER_CLUSTER,
} FailureKind;

#define FAILURE_CHANGED_WORDS "its host key has changed, so it may be an impostor"
#define FAILURE_REVOKED_WORDS "its host key is revoked"

typedef struct {
    FailureKind kind;
    char *error; /* one printable line that starts with the host */
    char *remedy;
} Failure;

Failure *failure_new(FailureKind kind, const char *host, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* From what ssh or a dying shell printed. `otherwise` is said if that is nothing. */
Failure *failure_from_output(const char *host, const char *output, FailureKind kind, const char *otherwise);

/* Whether a line of ssh's output is for someone who is logging in, rather than part of a failure's report. */
bool failure_line_is_instruction(const char *line);

void failure_free(Failure *failure);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Failure, failure_free)

bool failure_is_final(const Failure *failure);
