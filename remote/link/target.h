/* What the user's ssh would do to reach a host, found by asking it. */
#pragma once

#include "remote/base/words.h"
#include "remote/link/failure.h"
#include "remote/link/link.h"

typedef struct {
    char *host; /* as the user named it */
    char *ssh_config, *identity;
    unsigned timeout_ms;
    LinkKind kind;
    /* Filled by target_resolve(): */
    GHashTable *settings; /* a lower-case keyword of `ssh -G` to its values, one a line */
    bool has_master;      /* the user's own ControlMaster answers */
} Target;

/* Counted, so that threads may hold it; nothing changes it after target_resolve(). */
Target *target_new(const LinkOptions *options, const char *host);
Target *target_ref(Target *target);
void target_unref(Target *target);

/* Blocks. Returns NULL on success. */
Failure *target_resolve(Target *target);

/* "" if ssh did not name it. */
const char *target_get(const Target *target, const char *keyword);

/* Whether the keyword has a value other than "no", "false" or "none". */
bool target_uses(const Target *target, const char *keyword);

/* Whether the keyword's comma list holds `name`, or ssh named no such list. */
bool target_allows(const Target *target, const char *keyword, const char *name);

/* A file name of the configuration as an absolute path; NULL if only ssh can tell what it means. */
char *target_path(const char *written);

/* "ssh" with the configuration file and the key. */
Words *target_command(const Target *target);

/* Adds the host and, if not NULL, the remote command. Takes `builder`. */
GStrv target_command_end(const Target *target, Words *builder, const char *command);
