#include "fs/spec/build.h"

#include "remote/base/words.h"
#include "remote/files/local.h"

#include <string.h>
#include <sys/stat.h>

const SbatchOption *build_option(const Build *build, const char *name)
{
    const SbatchOption *option = sbatch_options_find(build->spec->options, name);
    const SbatchOption *directive = sbatch_options_find(build->directives, name);
    if (directive && (!option || option->weak))
        return directive;
    return option && !option->off ? option : NULL;
}

const char *build_option_value(const Build *build, const char *name)
{
    const SbatchOption *option = build_option(build, name);
    return option ? option->value : NULL;
}

void build_set_option(Build *build, const char *name, const char *value)
{
    SbatchOption *option = sbatch_options_find(build->spec->options, name);
    if (!option)
        option = sbatch_options_add(build->spec->options, name, NULL, doc_root(build->spec->document));
    text_set(&option->value, value);
    option->weak = option->off = false;
}

void build_default_option(Build *build, const char *name, const char *value)
{
    if (!sbatch_options_find(build->spec->options, name))
        sbatch_options_add(build->spec->options, name, value, doc_root(build->spec->document))->weak = true;
}

/* `..` is left to the system, since it may follow a symlink. */
char *build_path(const char *path, const char *home, const char *base)
{
    if (g_str_equal(path, "~") || g_str_has_prefix(path, "~/")) {
        base = home;
        path++;
    } else if (*path == '/') {
        base = "/";
    }
    g_autofree char *joined = g_strconcat(base ? base : "", "/", path, NULL);
    g_auto(GStrv) parts = g_strsplit(joined, "/", -1);
    GString *clean = g_string_new(NULL);
    for (GStrv part = parts; *part; part++)
        if (**part && !g_str_equal(*part, "."))
            g_string_append_printf(clean, "/%s", *part);
    g_string_append(clean, clean->len ? "" : "/");
    return g_string_free(clean, FALSE);
}

char *spec_stage_dir(const Server *server, const char *cluster_home)
{
    return build_path(server->stage_dir, cluster_home, cluster_home);
}

void build_prepare(Build *build, const char *library, const char *function, const DocNode *node, ...)
{
    if (!g_ptr_array_find(build->libraries, prepare_checks_sh, NULL))
        g_ptr_array_add(build->libraries, (void *)prepare_checks_sh);
    if (!g_ptr_array_find(build->libraries, library, NULL))
        g_ptr_array_add(build->libraries, (void *)library);

    g_autofree char *place = g_strdup_printf("%s:%d:%d", node->file, node->line, node->column);
    g_string_append(build->prepare, function);
    va_list words;
    va_start(words, node);
    for (const char *word = place; word; word = va_arg(words, const char *)) {
        g_string_append_c(build->prepare, ' ');
        text_append_quoted(build->prepare, word);
    }
    va_end(words);
    g_string_append_c(build->prepare, '\n');
}

void build_require(Build *build, const char *test, const char *what, const char *path, const DocNode *node)
{
    const SyncOrder *sync = build->plan->sync;
    bool in_copy = sync && sync->copy && path_is_within(path, sync->copy);
    if (in_copy && !g_str_equal(path, sync->copy))
        build_prepare(build, prepare_checks_sh, "show_copy", node, NULL);
    if (in_copy || (sync && path_is_within(path, sync->remote_path)))
        g_string_append(build->prepare, "dry_run || ");
    build_prepare(build, prepare_checks_sh, "require", node, test, what, path, NULL);
}

void build_warn(Build *build, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *warning = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = text_printable(warning);
    words_add(build->warnings, printable);
}

void build_add_file(Build *build, const char *path, guint32 permissions, const char *text)
{
    g_autoptr(GBytes) data = g_bytes_new(text, strlen(text));
    gint64 now = g_get_real_time() / G_USEC_PER_SEC; /* scratch file systems purge what looks old */
    g_ptr_array_add(build->plan->files, staged_file_new(path, S_IFREG | permissions, now, data));
}

const StagedFile *build_find_file(const Build *build, const char *path)
{
    const GPtrArray *files = build->input->files;
    for (guint i = 0; files && i < files->len; i++)
        if (g_str_equal(((const StagedFile *)files->pdata[i])->path, path))
            return files->pdata[i];
    return NULL;
}

char *build_after_variable(const After *after)
{
    return g_strcanon(g_strconcat("SLURMFS_AFTER_", after->name, NULL),
                      G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

GStrv build_texts(const DocNode *list)
{
    GStrv texts = g_new0(char *, doc_count(list) + 1);
    for (guint i = 0; i < doc_count(list); i++)
        texts[i] = g_strdup(doc_item(list, i)->text);
    return texts;
}

void build_append_quoted(GString *out, const char *word)
{
    g_autofree char *quoted = text_quote(word);
    for (const char *at = quoted; *at; at++) {
        if (*at == '\r')
            g_string_append(out, "'$'\\r''");
        else
            g_string_append_c(out, *at);
    }
}

void build_append_modules(const DocNode *modules, GString *out)
{
    for (guint i = 0; i < doc_count(modules); i++) {
        g_auto(GStrv) names = g_strsplit_set(doc_item(modules, i)->text, " ,", -1);
        /* The || also keeps -e out of the module system's own shell code, which is not written for it. */
        for (GStrv name = names; *name; name++) {
            if (!**name)
                continue;
            build_append_quoted(g_string_append(out, "module load "), *name);
            g_string_append(out, " || exit\n");
        }
    }
}
