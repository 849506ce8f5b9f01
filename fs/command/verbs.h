/*
 * What the command can do. A verb gets as many words as the table in fs/main.c allows it, and returns the
 * exit status.
 */
#pragma once

#include "fs/command/options.h"

int verb_mount(const Arguments *arguments);
int verb_all(const Arguments *arguments);
int verb_check(const Arguments *arguments);
int verb_init(const Arguments *arguments);
int verb_login(const Arguments *arguments);

/* For `shell -L`. The words are LOCAL_PORT, the far end's name, and a command that runs tunnel.sh there. */
int verb_forward(const Arguments *arguments);

/* For the `run` executables. The words are MOUNTPOINT, the directory of the job to run again or "", and the
 * user's. */
int verb_run(const Arguments *arguments);
