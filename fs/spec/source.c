/* Finding the existing script or template that a spec names. */
#include "fs/config/typing.h"
#include "fs/spec/build.h"
#include "fs/spec/directives.h"
#include "remote/base/words.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define CLUSTER_PREFIX "cluster:"

static bool take_text(Build *build, const char *path, GBytes *content)
{
    if (g_bytes_get_size(content) > SPEC_MAX_SIZE)
        return doc_fail(build->source, build->error, "%s is over 1 MiB; move its data into a file", path);
    g_autofree char *text = typing_decode(content);
    if (!text)
        return doc_fail(build->source, build->error, "%s is not a text file; run a program with `command`",
                        path);
    if (!text[strspn(text, " \t\n")])
        return doc_fail(build->source, build->error, "%s is empty; write the script first", path);
    build->text = directives_mend(text);
    return true;
}

/* Returns 0, -ENOENT, or -EINVAL with the error set. */
static int read_local(Build *build, const char *path)
{
    g_autoptr(GBytes) content = NULL;
    int result = build->input->read_file(path, SPEC_MAX_SIZE + 1, &content, build->input->data);
    if (result == -ENOENT || result == -ENOTDIR)
        return -ENOENT;
    if (result < 0)
        doc_fail(build->source, build->error, "cannot read %s: %s; name a readable script under 1 MiB", path,
                 g_strerror(-result));
    if (result >= 0)
        build->text_sum = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, content);
    return result >= 0 && take_text(build, path, content) ? 0 : -EINVAL;
}

static bool find_script(Build *build)
{
    const SpecInput *input = build->input;
    const char *name = build->source->text;
    if (g_str_has_prefix(name, CLUSTER_PREFIX)) {
        name += strlen(CLUSTER_PREFIX);
        build->cluster_path = build_path(name + strspn(name, " "), input->cluster_home, input->cluster_home);
        return true;
    }
    g_autofree char *path = build_path(name, input->local_home, "/");
    if (*name == '/' || g_str_has_prefix(name, "~/"))
        return read_local(build, path) == 0 ||
               doc_fail(build->source, build->error,
                        "%s does not exist on this computer; for a script on the "
                        "cluster write " CLUSTER_PREFIX "%s",
                        path, name);

    const StagedFile *file = build_find_file(build, path + 1);
    if (file && !S_ISREG(file->mode))
        return doc_fail(build->source, build->error, "%s is not a regular file; copy the script itself",
                        name);
    if (file)
        return take_text(build, name, file->data);
    g_autofree char *in_project = build->plan->sync ? g_strconcat(build->plan->sync->from, path, NULL) : NULL;
    return (in_project && read_local(build, in_project) == 0) ||
           doc_fail(build->source, build->error,
                    "%s is not beside the spec; copy it there, or write its path on "
                    "this computer with a path that starts with / or ~/, or " CLUSTER_PREFIX "PATH",
                    name);
}

static bool fail_unknown_task(Build *build, const DocNode *server_tasks)
{
    g_autoptr(Words) builder = words_new();
    g_auto(GStrv) own = doc_names(build->project.tasks);
    g_auto(GStrv) shared = doc_names(server_tasks);
    words_add_all(builder, (const char **)own);
    words_add_all(builder, (const char **)shared);
    g_auto(GStrv) names = words_end(builder);
    g_autofree char *all = g_strjoinv(", ", names);
    return doc_fail(build->source, build->error,
                    "the server `%s` has no task `%.60s`; add it under `tasks` in "
                    "~/.cluster.yaml%s%.400s",
                    build->input->server->name, build->source->text, *all ? ", or name one of: " : "", all);
}

static bool find_template(Build *build)
{
    const struct ServerSpec *server = build->input->server->spec;
    const DocNode *server_tasks = server ? server->settings.tasks : NULL;
    const DocNode *own = doc_lookup(build->project.tasks, build->source->text);
    const DocNode *file = own ? own : doc_lookup(server_tasks, build->source->text);
    if (!file)
        return fail_unknown_task(build, server_tasks);
    if (!doc_expect_line(file, build->source->text, build->error))
        return false;
    /* A cloned project must not be able to send any file of this machine to the cluster. */
    g_autofree char *inner = own ? type_read(&type_inner_paths, own, "tasks", build->error) : NULL;
    if (own && !inner)
        return false;

    const char *home = build->input->local_home;
    g_autofree char *folder = build_path(server ? server->slurm_dir : "~/.slurm", home, home);
    g_autofree char *path = build_path(file->text, home, folder);
    int result = read_local(build, path);
    if (result == -ENOENT && own) {
        g_autofree char *in_project = build_path(file->text, home, build->plan->sync->from);
        result = read_local(build, in_project);
    }
    return result == 0 || doc_fail(build->source, build->error,
                                   "the template of task `%s`, %s, does not exist; create it, or "
                                   "fix line %d of %s",
                                   build->source->text, path, file->line, file->file);
}

/* ${name} is the shell's, and a comment is no place for a command. Returns how often it was replaced. */
static guint fill(char **text, const char *placeholder, const char *value, bool in_comments)
{
    GString *out = g_string_new(NULL);
    size_t length = strlen(placeholder);
    guint count = 0;
    bool comment = false, line_start = true;
    for (const char *at = *text; *at && out->len <= 4 * (size_t)SPEC_MAX_SIZE; at++) {
        comment = line_start ? *at == '#' : comment;
        line_start = *at == '\n' || (line_start && (*at == ' ' || *at == '\t'));
        if (strncmp(at, placeholder, length) == 0 && (at == *text || at[-1] != '$') &&
            (in_comments || !comment)) {
            g_string_append(out, value ? value : placeholder);
            at += length - 1;
            count++;
        } else {
            g_string_append_c(out, *at);
        }
    }
    g_free(*text);
    *text = g_string_free(out, FALSE);
    return count;
}

static bool check_filled_size(Build *build)
{
    return strlen(build->text) <= 2 * (size_t)SPEC_MAX_SIZE ||
           doc_fail(build->source, build->error, "filled in, this template is over 2 MiB; shorten it");
}

static bool is_plain_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!g_ascii_isalnum(*at) && !strchr("._-+@,", *at) && (guchar)*at < 0x80)
            return false;
    return true;
}

static bool fill_project(Build *build)
{
    const Plan *plan = build->plan;
    const char *workdir = build_option_value(build, "chdir");
    g_autofree char *name =
        plan->project || !workdir ? g_strdup(plan->project) : g_path_get_basename(workdir);
    const char *remote_path = build->input->server->remote_path;
    if (plan->sync && plan->sync->copy && strstr(build->text, remote_path))
        build_warn(
            build,
            "the template names %s, where later syncs change the files; use relative paths, since the job starts in its own copy",
            remote_path);
    if (fill(&build->text, "{project}", name, true) == 0)
        return true;
    if (!name)
        return doc_fail(build->source, build->error,
                        "this template uses {project}; add `sync` with the "
                        "project's folder, or `workdir`");
    if (!is_plain_name(name))
        return doc_fail(build->source, build->error,
                        "this template uses {project}, and the shell would misread "
                        "`%s` there; rename the folder to letters, digits, . _ and -",
                        name);
    return check_filled_size(build);
}

bool build_fill_command(Build *build)
{
    Spec *spec = build->spec;
    guint count = fill(&build->text, "{command}", build->launch, false);
    if (count > 0 && !spec->command)
        return doc_fail(spec->task, build->error,
                        "the template of task `%s` has a {command} to fill; add "
                        "`command`",
                        spec->task->text);
    if (count == 0 && spec->command && !spec_is_default(spec, spec->command))
        return doc_fail(spec->command, build->error,
                        "the template of task `%s` has no {command}, so this would "
                        "not run; write {command} in the template, or remove `command`",
                        spec->task->text);
    return check_filled_size(build);
}

bool build_source(Build *build)
{
    const Spec *spec = build->spec;
    build->source = spec->script ? spec->script : spec->task;
    if (!build->source)
        return true;
    if (spec->script ? !find_script(build) : !find_template(build) || !fill_project(build))
        return false;
    if (!build->text)
        return true;
    directives_parse(build->text, build->directives, build->source);
    if (strstr(build->text + directives_length(build->text), "\n#SBATCH"))
        build_warn(build, "sbatch ignores the #SBATCH lines that follow the script's first command");
    if (sbatch_options_find(build->directives, "test-only"))
        build->plan->dry_run = true;
    return true;
}
