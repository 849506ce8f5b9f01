#include "remote/link/login.h"

#include "remote/link/frame.h"

#include <string.h>

/* All else is kept: nobody can list what a site's sbatch, modules and jobs depend on. */
static const char unwanted[] =
    /* They describe the shell that was asked, or steer the one that serves. */
    "PWD OLDPWD SHLVL TMOUT IFS ENV PS? CDPATH SHELLOPTS BASHOPTS UID EUID PPID BASH_XTRACEFD "
    /* They would hide jobs from a query, or change what a command prints, asks or waits for. */
    "SQUEUE_* SACCT_* SINFO_* SCANCEL_* SCONTROL_* SBATCH_WAIT SLURM_TIME_FORMAT SLURM_BITSTR_LEN "
    "POSIXLY_CORRECT TAR_OPTIONS GREP_OPTIONS GZIP QUOTING_STYLE";

static bool is_unwanted(const char *name)
{
    g_auto(GStrv) patterns = g_strsplit(unwanted, " ", -1);
    for (char **pattern = patterns; *pattern; pattern++)
        if (g_pattern_match_simple(*pattern, name))
            return true;
    return false;
}

/* serve.sh names its own variables so. */
static bool is_reserved(const char *name)
{
    return name[0] == '_' && (!name[1] || g_ascii_islower(name[1]));
}

static bool is_variable(const char *name)
{
    return *name && !g_ascii_isdigit(*name) &&
           !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")];
}

/* A profile may reset PATH, and so drop what the user added by hand before mounting on the cluster itself. */
static char *path_entry(const char *login_path, const char *own_path)
{
    g_auto(GStrv) login = g_strsplit(login_path, ":", -1);
    g_auto(GStrv) own = g_strsplit(own_path, ":", -1);
    GString *entry = g_string_new("PATH=");

    for (char **folder = own; *folder; folder++)
        if (**folder == '/' && !g_strv_contains((const char *const *)login, *folder))
            g_string_append_printf(entry, "%s:", *folder);
    g_string_append(entry, login_path);
    return g_string_free(entry, FALSE);
}

/* Variables go through a builtin, because they may be secrets and a command line is public. */
static void take_entry(const char *entry, const char *own_path, GString *line, GString *functions)
{
    const char *equals = strchr(entry, '=');
    g_autofree char *name = g_strndup(entry, equals ? (size_t)(equals - entry) : 0);

    if (g_str_has_prefix(name, "BASH_FUNC_") && !is_variable(name)) {
        frame_append_word(functions, entry);
        g_string_append_c(functions, ' ');
    } else if (!equals || !is_variable(name) || is_reserved(name)) {
        return;
    } else if (is_unwanted(name)) {
        g_string_append_printf(line, "command unset %s 2>/dev/null; ", name);
    } else {
        g_autofree char *path =
            own_path && g_str_equal(name, "PATH") ? path_entry(equals + 1, own_path) : NULL;
        g_string_append(line, "command export ");
        frame_append_word(line, path ? path : entry);
        g_string_append(line, "; ");
    }
}

static void take_limits(const char *text, GString *line)
{
    static const char *const setters[] = {"umask", "ulimit -Ss", "ulimit -Sn", "ulimit -Sc"};
    g_auto(GStrv) values = g_strsplit(text, "\n", G_N_ELEMENTS(setters) + 1);

    for (size_t i = 0; i < G_N_ELEMENTS(setters) && values[i]; i++)
        if (g_str_equal(values[i], "unlimited") ||
            (*values[i] && !values[i][strspn(values[i], G_CSET_DIGITS)]))
            g_string_append_printf(line, "%s %s 2>/dev/null; ", setters[i], values[i]);
}

char *login_parse(const char *output, size_t length, const char *own_path)
{
    static const char first[] = "slurmfs-environment\n", second[] = "\0slurmfs-limits\n";
    const char *end = output + length;
    const char *entries = memmem(output, length, first, sizeof first - 1);
    const char *limits = entries ? memmem(entries, (size_t)(end - entries), second, sizeof second - 1) : NULL;
    GString *line = g_string_new(NULL);
    g_autoptr(GString) functions = g_string_new(NULL);

    if (limits) {
        for (const char *at = entries + sizeof first - 1; at < limits; at += strlen(at) + 1)
            take_entry(at, own_path, line, functions);
        limits += sizeof second - 1;
        g_autofree char *text = g_strndup(limits, (size_t)(end - limits));
        take_limits(text, line);
    }
    /* dash drops exported functions such as `module`. bash -p hands them on without defining them. */
    g_string_append(line, "set -- /bin/sh; ");
    if (functions->len)
        g_string_append_printf(line, "! command -v bash >/dev/null || set -- env %s bash --posix -p; ",
                               functions->str);
    return g_string_free(line, FALSE);
}
