/* What the command line and the configuration say about one mount. */
#pragma once

#include "fs/config/config.h"
#include "remote/link/link.h"

/* In the state folder: the messages that a mount has printed since it answered. */
#define MOUNT_LOG_NAME "log"

typedef struct {
    Server *server;
    char *mountpoint; /* absolute, without symlinks; an existing directory that is not mounted on */
    char *ssh_config; /* absolute, or NULL */
    char *cluster;    /* one of the Slurm clusters that the login node reaches, or NULL */
    char *state_dir;  /* absolute */
    char *cache_dir;  /* absolute */
    char *fifo_dir;   /* absolute; see fs/kernel/diversion.h */
    LinkKind link;
    unsigned poll_ms, poll_floor_ms, timeout_ms;
    unsigned max_sbatch;
    gint64 keep_seconds;
    guint64 cache_size;
    bool confirm, read_only;
    bool debug; /* trace the kernel's requests on stderr */
} MountOptions;
