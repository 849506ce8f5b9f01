/* What the command can do. Each verb gets the number of words that main's table allows, and returns the exit
 * status. */
#pragma once

#include "fs/command/options.h"

int verb_mount(const Arguments *arguments);
int verb_all(const Arguments *arguments);
int verb_check(const Arguments *arguments);
int verb_init(const Arguments *arguments);
int verb_login(const Arguments *arguments);

/* For `shell -L`: the words are LOCAL_PORT, a name for the far end, and a command that runs tunnel.sh there.
 */
int verb_forward(const Arguments *arguments);
