#include "fs/spec/options.h"

#include "remote/base/words.h"

#include <string.h>

static const struct {
    const char *name;
    char letter;
    bool flag;
    size_t shortest; /* the abbreviation from which sbatch means this option, where that matters here */
} known[] = {
    {"account", 'A', false, 4},
    {"array", 'a', false, 2},
    {"begin", 'b'},
    {"chdir", 'D', false, 2},
    {"clusters", 'M', false, 7},
    {"constraint", 'C'},
    {"core-spec", 'S'},
    {"cpus-per-task", 'c', false, 10},
    {"dependency", 'd', false, 3},
    {"distribution", 'm'},
    {"error", 'e', false, 2},
    {"exclude", 'x'},
    {"extra-node-info", 'B'},
    {"gpus", 'G'},
    {"help", 'h', true, 3},
    {"hold", 'H', true, 2},
    {"input", 'i'},
    {"job-name", 'J', false, 1},
    {"licenses", 'L'},
    {"no-kill", 'k', true},
    {"nodefile", 'F'},
    {"nodelist", 'w'},
    {"nodes", 'N'},
    {"ntasks", 'n'},
    {"output", 'o', false, 2},
    {"overcommit", 'O', true},
    {"oversubscribe", 's', true},
    {"partition", 'p', false, 4},
    {"qos", 'q'},
    {"quiet", 'Q', true, 2},
    {"test-only", 0, true, 2},
    {"time", 't'},
    {"usage", 0, true, 3},
    {"verbose", 'v', true},
    {"version", 'V', true, 4},
    {"wait", 'W', true},
    {"wrap", 0, false, 2},
};

static void option_free(void *data)
{
    SbatchOption *option = data;
    g_free(option->name);
    g_free(option->value);
    g_free(option);
}

GPtrArray *sbatch_options_new(void)
{
    return g_ptr_array_new_with_free_func(option_free);
}

SbatchOption *sbatch_options_add(GPtrArray *options, const char *name, const char *value, const DocNode *node)
{
    SbatchOption *option = g_new0(SbatchOption, 1);
    *option = (SbatchOption){g_strdup(name), g_strdup(value), node};
    g_ptr_array_add(options, option);
    return option;
}

SbatchOption *sbatch_options_find(const GPtrArray *options, const char *name)
{
    for (guint i = options->len; i-- > 0;) {
        SbatchOption *option = options->pdata[i];
        if (g_str_equal(option->name, name))
            return option;
    }
    return NULL;
}

void sbatch_options_remove(GPtrArray *options, const char *name)
{
    for (guint i = options->len; i-- > 0;)
        if (g_str_equal(((SbatchOption *)options->pdata[i])->name, name))
            g_ptr_array_remove_index(options, i);
}

/* These two return how many further words they took, or -1. */
static int parse_long(GPtrArray *options, const char *word, const char *next, const DocNode *node)
{
    size_t length = strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_");
    if (length == 0 || (word[length] && word[length] != '='))
        return -1;
    g_autofree char *typed = g_strndup(word, length);
    const char *name = typed;
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (known[i].shortest && length >= known[i].shortest && g_str_has_prefix(known[i].name, typed))
            name = known[i].name;
    const char *value = word[length] ? word + length + 1 : NULL;
    bool takes_next = !value && next && *next != '-';
    sbatch_options_add(options, name, takes_next ? next : value, node);
    return takes_next;
}

static int parse_short(GPtrArray *options, const char *letters, const char *next, const DocNode *node)
{
    for (const char *at = letters; *at; at++) {
        size_t i = 0;
        while (i < G_N_ELEMENTS(known) && known[i].letter != *at)
            i++;
        if (i == G_N_ELEMENTS(known) || (!known[i].flag && !at[1] && !next))
            return -1;
        if (!known[i].flag) {
            sbatch_options_add(options, known[i].name, at[1] ? at + 1 : next, node);
            return !at[1];
        }
        sbatch_options_add(options, known[i].name, NULL, node);
    }
    return *letters ? 0 : -1;
}

const char *sbatch_options_parse(GPtrArray *options, char *const *words, const DocNode *node)
{
    const char *stray = NULL;
    for (; *words; words++) {
        int taken = -1;
        if (g_str_has_prefix(*words, "--"))
            taken = parse_long(options, *words + 2, words[1], node);
        else if (**words == '-')
            taken = parse_short(options, *words + 1, words[1], node);
        if (taken < 0 && !stray)
            stray = *words;
        words += MAX(taken, 0);
    }
    return stray;
}

char *sbatch_option_argument(const SbatchOption *option)
{
    return g_strconcat("--", option->name, option->value ? "=" : NULL, option->value, NULL);
}

void sbatch_option_append_line(const SbatchOption *option, GString *out)
{
    if (option->off)
        return;
    g_string_append_printf(out, "#SBATCH --%s%s", option->name, option->value ? "=" : "");
    const char *quote = option->value && strpbrk(option->value, " #'\"\\") ? "\"" : "";
    g_string_append(out, quote);
    for (const char *at = option->value; at && *at; at++) {
        if (*at == '"' || *at == '\\')
            g_string_append_c(out, '\\');
        g_string_append_c(out, *at);
    }
    g_string_append_printf(out, "%s\n", quote);
}

#define WORD_END "([ \t]|$)"
#define MEMORY "[ \t]--mem(-per-cpu|-per-gpu)?[= \t]+[^ \t]+"
#define GPUS "[ \t](--gpus(-per-node|-per-task)?[= \t]|-G)[ \t]*[^ \t]+"
#define GPU_GRES "[ \t]--gres[= \t]+[\"']?gpu[^ \t,]*" WORD_END

static bool is_memory(const SbatchOption *option)
{
    return g_str_equal(option->name, "mem") || g_str_has_prefix(option->name, "mem-per-");
}

static bool is_gpu_gres(const SbatchOption *option)
{
    return g_str_equal(option->name, "gres") && option->value && strstr(option->value, "gpu");
}

const char *sbatch_option_family(const SbatchOption *option)
{
    if (is_memory(option))
        return MEMORY;
    if (g_str_has_prefix(option->name, "gpus") || is_gpu_gres(option))
        return GPUS "|" GPU_GRES;
    return g_str_has_suffix(option->name, "requeue") ? "[ \t]--(no-)?requeue" : NULL;
}

const char *sbatch_option_rivals(const SbatchOption *option)
{
    if (option->off && g_str_equal(option->name, "hold"))
        return "[ \t](--hold|-H)" WORD_END;
    if (option->off)
        return g_str_equal(option->name, "exclusive") ? "[ \t]--exclusive[^ \t]*"
                                                      : sbatch_option_family(option);
    if (is_memory(option))
        return MEMORY;
    if (g_str_has_prefix(option->name, "gpus"))
        return GPU_GRES;
    return is_gpu_gres(option) ? GPUS : NULL;
}

static bool is_one_word(const char *item)
{
    size_t name = strcspn(item, "= ");
    if (*item != '-' || !item[name])
        return true;
    return item[name] == '=' && item[name + 1] != '"' && item[name + 1] != '\'' && !strstr(item, " -");
}

GStrv option_words(const DocNode *list)
{
    g_autoptr(Words) words = words_new();
    for (guint i = 0; i < doc_count(list); i++) {
        const char *item = doc_item(list, i)->text;
        g_auto(GStrv) split = NULL;
        if (!is_one_word(item) && g_shell_parse_argv(item, NULL, &split, NULL))
            words_add_all(words, (const char **)split);
        else
            words_add(words, item);
    }
    return words_end(words);
}
