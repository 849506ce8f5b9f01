#include "fs/spec/directives.h"

#include "fs/config/typing.h"
#include "remote/base/words.h"

#include <string.h>

#define DIRECTIVE "#SBATCH"

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return *line ? line + 1 : line;
}

static bool is_directive(const char *line)
{
    return strncmp(line, DIRECTIVE, strlen(DIRECTIVE)) == 0;
}

size_t directives_length(const char *script)
{
    const char *line = script;
    while (*line && strchr("#\n", line[strspn(line, " \t")]))
        line = next_line(line);
    return (size_t)(line - script);
}

/* A word processor makes one long dash of two hyphens, but sometimes of one. Returns where the dashes end. */
static const char *mend_dashes(const char *word, GString *out)
{
    const char *at = word;
    while (*at == '-' || typing_dash(at))
        at += *at == '-' ? 1 : typing_dash(at);
    if (strspn(word, "-") == (size_t)(at - word))
        return word;
    g_string_append(out, g_ascii_isalpha(at[0]) && g_ascii_isalpha(at[1]) ? "--" : "-");
    return at;
}

static void mend_line(const char *at, const char *end, GString *out)
{
    char quote = '\0';
    while (at < end) {
        char before = out->len ? out->str[out->len - 1] : '\0';
        const char *past = !quote && (before == ' ' || before == '\t') ? mend_dashes(at, out) : at;
        if (past != at) {
            at = past;
            continue;
        }
        char c = *at;
        size_t length = 1;
        if (!quote && typing_space(at)) {
            c = ' ';
            length = typing_space(at);
        } else if (typing_quote(at) && (quote == 't' || (!quote && (before == '=' || before == ' ')))) {
            quote = quote ? '\0' : 't';
            c = '"';
            length = typing_quote(at);
        } else if ((c == '"' || c == '\'') && (!quote || quote == c)) {
            quote = quote ? '\0' : c;
        }
        g_string_append_c(out, c);
        at += length;
    }
}

char *directives_mend(const char *script)
{
    GString *out = g_string_new(NULL);
    const char *body = script + directives_length(script);
    for (const char *line = script; line < body; line = next_line(line)) {
        if (is_directive(line))
            mend_line(line, next_line(line), out);
        else
            g_string_append_len(out, line, next_line(line) - line);
    }
    g_string_append(out, body);
    return g_string_free(out, FALSE);
}

static bool starts_component(const char *line)
{
    if (!is_directive(line))
        return false;
    const char *word = line + strlen(DIRECTIVE);
    word += strspn(word, " \t");
    return g_ascii_strncasecmp(word, "hetjob", 6) == 0 || g_ascii_strncasecmp(word, "packjob", 7) == 0;
}

/* As sbatch splits a line: quotes group, a backslash escapes, and # starts a comment even within a word. */
static void split_words(const char *at, Words *words)
{
    g_autoptr(GString) word = g_string_new(NULL);
    char quote = '\0';
    for (;; at++) {
        bool over = !*at || *at == '\n' || (!quote && *at == '#');
        if (over || (!quote && g_ascii_isspace(*at))) {
            if (word->len > 0)
                words_add(words, word->str);
            g_string_truncate(word, 0);
            if (over)
                return;
        } else if (*at == '\\' && at[1] && at[1] != '\n') {
            g_string_append_c(word, *++at);
        } else if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = quote ? '\0' : *at;
        } else {
            g_string_append_c(word, *at);
        }
    }
}

void directives_parse(const char *script, GPtrArray *options, const DocNode *node)
{
    g_autoptr(Words) builder = words_new();
    const char *body = script + directives_length(script);
    for (const char *line = script; line < body && !starts_component(line); line = next_line(line))
        if (is_directive(line))
            split_words(line + strlen(DIRECTIVE), builder);
    g_auto(GStrv) words = words_end(builder);
    sbatch_options_parse(options, words, node); /* sbatch says best what is wrong with them */
}

char *directives_rivals(const GPtrArray *options)
{
    /* With these, sbatch would not return, or not say the job's id. */
    GString *pattern = g_string_new("[ \t](--wait|-W|--quiet|-Q)([ \t]|$)");
    for (guint i = 0; i < options->len; i++) {
        const SbatchOption *option = options->pdata[i];
        const char *rivals = option->weak ? NULL : sbatch_option_rivals(option);
        if (rivals)
            g_string_append_printf(pattern, "|%s", rivals);
    }
    return g_string_free(pattern, FALSE);
}

static bool has_family(const char *script, const char *family)
{
    g_autoptr(GRegex) regex = g_regex_new(family, G_REGEX_RAW, 0, NULL);
    const char *body = script + directives_length(script);
    for (const char *line = script; line < body; line = next_line(line))
        if (is_directive(line) &&
            g_regex_match_full(regex, line, (gssize)strcspn(line + 1, "#\n") + 1, 0, 0, NULL, NULL))
            return true;
    return false;
}

void directives_append(const char *script, const GPtrArray *options, GString *out)
{
    g_autoptr(GString) defaults = g_string_new(NULL);
    for (guint i = 0; i < options->len; i++) {
        const SbatchOption *option = options->pdata[i];
        const char *family = sbatch_option_family(option);
        if (option->weak && !(family && has_family(script, family)))
            sbatch_option_append_line(option, defaults);
    }
    g_autofree char *pattern = directives_rivals(options);
    g_autoptr(GRegex) rivals = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);

    g_string_append(out, defaults->str);
    const char *body = script + directives_length(script);
    guint components = 1;
    for (const char *line = g_str_has_prefix(script, "#!") ? next_line(script) : script; line < body;
         line = next_line(line)) {
        g_autofree char *text = g_strndup(line, strcspn(line, "\n"));
        /* Twice, since a match takes the space that its neighbour starts with. */
        for (int pass = 0; pass < 2 && is_directive(line); pass++) {
            char *kept = g_regex_replace_literal(rivals, text, -1, 0, " ", 0, NULL);
            if (kept) {
                g_free(text);
                text = kept;
            }
        }
        g_string_append_printf(out, "%s\n", text);
        if (starts_component(line) && ++components <= 128) /* Slurm takes no more */
            g_string_append(out, defaults->str);
    }
}
