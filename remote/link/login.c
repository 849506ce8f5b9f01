#include "remote/link/login.h"

#include "remote/link/frame.h"

#include <string.h>

/* All else is kept: nobody can list what a site's sbatch, modules and jobs depend on. */
static const char *const unwanted[] = {
    /* They describe the shell that was asked, or steer the one that serves. */
    "_*",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "TMOUT",
    "IFS",
    "ENV",
    "PS?",
    "CDPATH",
    "SHELLOPTS",
    "BASHOPTS",
    "OPTIND",
    "UID",
    "EUID",
    "PPID",
    "BASH_VERSINFO",
    "BASH_XTRACEFD",
    /* They would hide jobs from a query, or change what a command prints or asks. */
    "SQUEUE_*",
    "SACCT_*",
    "SINFO_*",
    "SCANCEL_*",
    "SCONTROL_*",
    "SLURM_TIME_FORMAT",
    "SLURM_BITSTR_LEN",
    "POSIXLY_CORRECT",
    "TAR_OPTIONS",
    "GREP_OPTIONS",
    "GZIP",
    "QUOTING_STYLE",
};

/* Module systems keep their state in names that start with an underscore. */
static const char *const wanted[] = {"__*", "_Module*", "_LM*", "_CE_*", "_CONDA*"};

static bool matches(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (g_pattern_match_simple(patterns[i], name))
            return true;
    return false;
}

static bool is_variable(const char *name)
{
    return *name && !g_ascii_isdigit(*name) &&
           !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")];
}

/* Variables go through a builtin, because they may be secrets and a command line is public. */
static void take_entry(const char *entry, GString *line, GString *functions)
{
    g_autofree char *name = g_strndup(entry, strcspn(entry, "="));

    if (!strchr(entry, '='))
        return;
    if (g_str_has_prefix(name, "BASH_FUNC_") && !is_variable(name)) {
        frame_append_word(functions, entry);
        g_string_append_c(functions, ' ');
    } else if (is_variable(name) && (matches(name, wanted, G_N_ELEMENTS(wanted)) ||
                                     !matches(name, unwanted, G_N_ELEMENTS(unwanted)))) {
        g_string_append(line, "command export ");
        frame_append_word(line, entry);
        g_string_append(line, "; ");
    } else if (is_variable(name) && name[0] != '_' && !strstr(" PWD IFS OPTIND ", name)) {
        g_string_append_printf(line, "command unset %s 2>/dev/null; ", name);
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

char *login_parse(const char *output, size_t length)
{
    static const char first[] = "slurmfs-environment\n", second[] = "\0slurmfs-limits\n";
    const char *end = output + length;
    const char *entries = memmem(output, length, first, sizeof first - 1);
    const char *limits = entries ? memmem(entries, (size_t)(end - entries), second, sizeof second - 1) : NULL;
    GString *line = g_string_new(NULL);
    g_autoptr(GString) functions = g_string_new(NULL);

    if (limits) {
        for (const char *at = entries + sizeof first - 1; at < limits; at += strlen(at) + 1)
            take_entry(at, line, functions);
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
