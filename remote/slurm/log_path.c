/* Where a job's logs are: sbatch's filename patterns, and the options that set them. */
#include "remote/slurm/record.h"

#include "remote/slurm/values.h"

#include <string.h>

enum {
    MAX_PADDING = 10,
    /* The releases in which patterns gained letters. An older one leaves such a letter in the name. */
    SLURM_LAST_DIGIT = 2411,
    SLURM_NEW_PATTERNS = 2511,
};

static const gint64 outside_an_array = 4294967294;

const char *log_path_default(const Record *record)
{
    return record->shape == SHAPE_ARRAY ? "slurm-%A_%a.out" : "slurm-%j.out";
}

typedef struct {
    char letter;
    gint64 number; /* or -1 */
    const char *text;
    int since; /* the first release that knows it */
} Symbol;

/* Appends what the symbol at `*pattern`, just after a %, stands for and steps over it; false if unknown. */
static bool append_symbol(GString *path, const char **pattern, const Record *record, int task)
{
    bool array = record->shape == SHAPE_ARRAY;
    gint64 raw_id = record->shape == SHAPE_SINGLE ? record->id : record->raw_id;
    if (!raw_id || record->group)
        raw_id = -1;
    gint64 index = !array ? outside_an_array : task != NO_TASK ? task : record->task;
    const Symbol symbols[] = {
        {'A', array ? record->id : raw_id},
        {'a', index},
        {'b', index % 10, .since = SLURM_LAST_DIGIT},
        {'J', raw_id},
        {'j', raw_id},
        {'N', -1, record->log_host ? record->log_host : record->batch_host},
        {'n', 0},
        {'r', record->restarts, .since = SLURM_NEW_PATTERNS},
        {'S', -1, .since = SLURM_NEW_PATTERNS},
        {'s', -1, "batch"},
        {'t', 0},
        {'u', -1, record->user},
        {'x', -1, record->name},
    };

    int release = record->release ? record->release : G_MAXINT;
    const char *letter = *pattern + strspn(*pattern, "0123456789");
    for (const Symbol *symbol = symbols; symbol < symbols + G_N_ELEMENTS(symbols); symbol++) {
        if (symbol->letter != *letter || release < symbol->since)
            continue;
        int padding = (int)MIN(value_number(*pattern, G_MAXINT64), MAX_PADDING);
        if (symbol->text)
            g_string_append(path, symbol->text);
        else
            g_string_append_printf(path, "%0*" G_GINT64_FORMAT, padding, symbol->number);
        *pattern = letter + 1;
        return symbol->text || symbol->number >= 0;
    }
    /* Of a width before an unknown letter, older releases keep only the last digit. */
    if (letter > *pattern && release < SLURM_NEW_PATTERNS) {
        *pattern = letter - 1;
        return true;
    }
    g_string_append_c(path, '%');
    *pattern += **pattern == '%';
    return true;
}

char *log_path_expand(const char *pattern, const Record *record, int task)
{
    if (!pattern || !*pattern || (*pattern != '/' && !(record->workdir && *record->workdir == '/')))
        return NULL;
    g_autoptr(GString) path = g_string_new(*pattern == '/' ? "" : record->workdir);
    if (*pattern != '/' && !g_str_has_suffix(path->str, "/"))
        g_string_append_c(path, '/');

    bool literal = strchr(pattern, '\\') != NULL;
    while (*pattern) {
        char next = *pattern++;
        if (next == '%' && !literal) {
            if (!append_symbol(path, &pattern, record, task))
                return NULL;
        } else if (next != '\\') {
            g_string_append_c(path, next);
        } else if (*pattern == '\\') {
            g_string_append_c(path, *pattern++);
        }
    }
    return g_string_free(g_steal_pointer(&path), false);
}

typedef struct {
    char *output, *error;
    bool wrapped; /* sbatch wrote the script itself, so it has no #SBATCH lines */
} LogOptions;

typedef struct {
    char letter;      /* of a short option, or 0 */
    const char *name; /* of a long one, up to any =; or NULL */
    const char *value;
} Option;

/* Those that take no value, or take one only after =. */
static const char short_flags[] = "hHkOQsvVW";
static const char *const long_flags[] = {
    "consolidate-segments",
    "contiguous",
    "exclusive",
    "get-user-env",
    "hold",
    "ignore-pbs",
    "nice",
    "no-kill",
    "no-requeue",
    "oom-kill-step",
    "overcommit",
    "oversubscribe",
    "parsable",
    "propagate",
    "quiet",
    "reboot",
    "requeue",
    "spread-job",
    "spread-segments",
    "stepmgr",
    "test-only",
    "use-min-nodes",
    "verbose",
    "wait",
    NULL,
};

/* Reads the option at `words`, and returns the word after it. */
static char **read_option(char **words, Option *option)
{
    const char *word = *words++;
    *option = (Option){0};
    if (word[1] == '-') {
        const char *equals = strchr(word, '=');
        option->name = word + 2;
        option->value = equals ? equals + 1 : NULL;
        if (g_strv_contains(long_flags, option->name))
            return words;
    } else {
        word += 1 + strspn(word + 1, short_flags);
        option->letter = *word;
        if (!*word)
            return words;
        option->value = word[1] ? word + 1 : NULL;
    }
    if (!option->value && *words)
        option->value = *words++;
    return words;
}

/* Long options may be abbreviated. */
static bool option_is(const Option *option, char letter, const char *name)
{
    if (!option->name)
        return letter && option->letter == letter;
    size_t length = strcspn(option->name, "=");
    return length >= 2 && strncmp(option->name, name, length) == 0;
}

static bool resembles_log(const char *name)
{
    return strchr(name, '%') || g_str_has_suffix(name, ".out") || g_str_has_suffix(name, ".err") ||
           g_str_has_suffix(name, ".log");
}

/*
 * Reads up to the script's name or the second component. A submit line has lost its quotes, so words that
 * follow a name or comment may still belong to it, and those after --wrap may be the command's own.
 */
static void read_options(char **words, LogOptions *logs)
{
    bool in_text = false;
    while (*words && strcmp(*words, ":") != 0) {
        if (**words != '-') {
            if (**words && !logs->wrapped && (!in_text || strpbrk(*words, "./")))
                return;
            words++;
            continue;
        }
        Option option;
        words = read_option(words, &option);
        in_text = option_is(&option, 'J', "job-name") || option_is(&option, 0, "comment");
        logs->wrapped |= option_is(&option, 0, "wrap");
        if (!option.value || !*option.value || (logs->wrapped && !resembles_log(option.value)))
            continue;
        if (option_is(&option, 'o', "output"))
            text_set(&logs->output, option.value);
        else if (option_is(&option, 'e', "error"))
            text_set(&logs->error, option.value);
    }
}

static void read_directives(const char *script, LogOptions *logs)
{
    for (const char *next = script; *next; next += *next == '\n') {
        g_autofree char *line = g_strchomp(g_strndup(next, strcspn(next, "\n")));
        next += strcspn(next, "\n");
        char first = line[strspn(line, " \t")];
        if (first && first != '#')
            return;
        g_auto(GStrv) words = NULL;
        if (!g_str_has_prefix(line, "#SBATCH") ||
            !g_shell_parse_argv(line + strlen("#SBATCH"), NULL, &words, NULL))
            continue;
        if (g_ascii_strcasecmp(words[0], "hetjob") == 0 || g_ascii_strcasecmp(words[0], "packjob") == 0)
            return;
        read_options(words, logs);
    }
}

static const char *log_pattern(const char *value)
{
    return value && g_ascii_strcasecmp(value, "none") == 0 ? "/dev/null" : value;
}

bool log_path_infer(Record *record, const char *script)
{
    /* The default name may be an earlier call's assumption, which a script can put right. */
    bool assumed = record->accounted && g_strcmp0(record->output, log_path_default(record)) == 0;
    if (!record->batch || (record->output && !(assumed && script)))
        return true;

    LogOptions logs = {0};
    if (script)
        read_directives(script, &logs);
    logs.wrapped = false;
    g_auto(GStrv) words = g_strsplit(record->submit_line ? record->submit_line : "", " ", -1);
    if (words[0])
        read_options(words + 1, &logs);

    g_autofree char *output = logs.output;
    g_autofree char *error = logs.error;
    record_set(&record->output, output ? log_pattern(output) : log_path_default(record));
    if (error && g_strcmp0(log_pattern(error), record->output) != 0)
        record_set(&record->error, log_pattern(error));
    return output || script || logs.wrapped;
}
