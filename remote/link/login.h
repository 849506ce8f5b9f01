/* Giving a lane what the user's login shell has, so that sbatch passes on to jobs what it would there. Pure.
 */
#pragma once

#include <glib.h>

/*
 * From the output of login.sh, one line of sh that takes on that login's variables, umask and limits, and
 * leaves in "$@" the command that starts a shell in which they all survive. Without a whole answer, the
 * session's own stay. The folders of `own_path` (or NULL) that the login's PATH lacks go in front of it.
 */
char *login_parse(const char *output, size_t length, const char *own_path);
