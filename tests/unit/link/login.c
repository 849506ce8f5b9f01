#include "remote/link/login.h"

#include "remote/link/frame.h"

#include <criterion/criterion.h>

static char *after_login(const char *output, size_t length, const char *own_path, const char *command)
{
    g_autofree char *line = login_parse(output, length, own_path);
    g_autofree char *script = g_strconcat(FRAME_PRELUDE, line, "exec \"$@\" -c \"$0\"", NULL);
    char *out = NULL;
    cr_assert(g_spawn_sync(NULL, (char *[]){"/bin/sh", "-c", script, (char *)command, NULL},
                           (char *[]){"PATH=/usr/bin:/bin", "SQUEUE_STATES=R", NULL}, 0, NULL, NULL, &out,
                           NULL, NULL, NULL));
    return out;
}

static const char answer[] = "Welcome!\nslurmfs-environment\nPATH=/site/bin:/usr/bin:/bin\0ODD=a'\n$(b)\0"
                             "SQUEUE_STATES=R\0_JAVA_OPTIONS=-x\0not a name=1\0echo\0_nl=x\0"
                             "BASH_FUNC_module%%=() { echo loaded\n}\0"
                             "slurmfs-limits\n0027\n4096\n; exit\n0\nslurmfs-over\n";

Test(login, variables_functions_umask_and_limits_reach_what_a_script_starts)
{
    g_autofree char *out = after_login(answer, sizeof answer - 1, "/mine:/bin:.",
                                       "echo \"$PATH $ODD $_JAVA_OPTIONS ${SQUEUE_STATES-unset}\"; "
                                       "umask; ulimit -s; bash -c module");
    cr_assert_str_eq(out, "/mine:/site/bin:/usr/bin:/bin a'\n$(b) -x unset\n0027\n4096\nloaded\n");
}

Test(login, half_an_answer_changes_nothing)
{
    g_autofree char *out = after_login(answer, 70, NULL, "echo $PATH");
    cr_assert_str_eq(out, "/usr/bin:/bin\n");
}
