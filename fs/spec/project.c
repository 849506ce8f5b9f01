/* `sync` and `fetch`, and the project's own .cluster.yaml. */
#include "fs/spec/build.h"
#include "fs/spec/units.h"
#include "remote/base/text.h"
#include "remote/base/words.h"

#include <errno.h>
#include <string.h>

extern const char copy_sh[], prepare_editable_sh[];

#define RUNS_FOLDER "slurm-runs" /* which no sync sends */
#define DEFAULT_MAX_SIZE (G_GUINT64_CONSTANT(2) << 30)

static bool check_server(const Build *build, const DocNode *named)
{
    const Server *server = build->input->server;
    if (!named || g_str_equal(named->text, server->name) ||
        (server->hosts && g_strv_contains((const char *const *)server->hosts, named->text)))
        return !*build->error;
    return doc_fail(named, build->error,
                    "this project is for the server `%.60s`, but this mount is of `%s`; "
                    "save the spec in a mount of that server, or change this line",
                    named->text, server->name);
}

static bool read_project_file(Build *build, const DocNode *folder, const char *from)
{
    g_autofree char *path = g_build_filename(from, PROJECT_FILE, NULL);
    g_autoptr(GBytes) content = NULL;
    int result = build->input->read_file(path, DOC_MAX_SIZE + 1, &content, build->input->data);
    if (result == -ENOENT || result == -ENOTDIR)
        return true;
    if (result < 0)
        return doc_fail(folder, build->error, "cannot read %s: %s; make it a readable file under 1 MiB", path,
                        g_strerror(-result));
    build->project_file = doc_parse(path, content, build->error);
    return build->project_file &&
           project_settings_read(doc_root(build->project_file), &build->project, build->error) &&
           check_server(build, project_settings_server(build->project_file, build->error));
}

SyncOrder *build_sync_order(Build *build, const DocNode *folder)
{
    const SpecInput *input = build->input;
    g_autoptr(SyncOrder) order = sync_order_new();
    g_autofree char *typed = build_path(folder->text, input->local_home, "/");
    order->from = g_canonicalize_filename(typed, "/");
    order->max_size = DEFAULT_MAX_SIZE;
    order->stage_dir = spec_stage_dir(input->server, input->cluster_home);
    if (g_str_equal(order->from, "/"))
        return doc_fail_null(folder, build->error, "/ is not a project; name the project's folder");
    if (!read_project_file(build, folder, order->from))
        return NULL;

    const DocNode *own = build->project.remote_path;
    g_autofree char *pattern =
        build_path(own ? own->text : input->server->remote_path, input->cluster_home, input->cluster_home);
    GString *remote = g_string_new(pattern);
    text_replace(remote, "{project}", strrchr(order->from, '/') + 1);
    order->remote_path = g_string_free(remote, FALSE);
    return g_steal_pointer(&order);
}

static void exclude_literally(Words *patterns, const char *path)
{
    g_autoptr(GString) pattern = g_string_new(NULL);
    for (const char *at = path; *at; at++)
        g_string_append_printf(pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    text_replace(pattern, "{job}", "*");
    words_add(patterns, pattern->str);
}

/* What a fetch writes into the project must not travel back with the next job. */
static void exclude_fetched(Words *patterns, const Plan *plan)
{
    const char *from = plan->sync->from;
    const char *inside = g_str_has_prefix(plan->fetch_to, from) ? plan->fetch_to + strlen(from) : NULL;
    if (inside && *inside == '/' && !g_str_has_prefix(inside, "/" RUNS_FOLDER "/"))
        exclude_literally(patterns, inside);
    if (!inside || *inside)
        return;
    words_add_many(patterns, "/" STAGE_OUT "/", "/slurm-*.out", "/slurm-*.err", NULL);
    for (GStrv path = plan->fetch_paths; *path; path++) {
        g_autofree char *anchored = build_path(*path, NULL, "/");
        words_add(patterns, anchored);
    }
}

static void plan_fetch(Build *build)
{
    const Spec *spec = build->spec;
    Plan *plan = build->plan;
    plan->fetch = spec->fetch.given != NULL;
    if (!plan->fetch && !plan->sync)
        return;
    g_strfreev(plan->fetch_paths);
    plan->fetch_paths = build_texts(spec->fetch.paths);
    g_strfreev(plan->fetch_exclude);
    plan->fetch_exclude = build_texts(spec->fetch.exclude);
    plan->fetch_every = spec->fetch.every ? (int)units_seconds(spec->fetch.every->text, 60) : 0;
    g_autofree char *to = build_path(spec->fetch.to ? spec->fetch.to->text : RUNS_FOLDER "/{job}",
                                     build->input->local_home, plan->sync ? plan->sync->from : "/");
    plan->fetch_to = g_canonicalize_filename(to, "/");
}

static bool plan_sync(Build *build)
{
    const Spec *spec = build->spec;
    Plan *plan = build->plan;
    SyncOrder *order = plan->sync = build_sync_order(build, spec->sync.from);
    if (!order)
        return false;
    plan->project = g_path_get_basename(order->from);
    order->in_place = doc_flag(spec->sync.in_place) == 1;
    if (spec->sync.max_size)
        order->max_size = (guint64)units_bytes(spec->sync.max_size->text, 0);
    g_strfreev(order->link);
    order->link = build_texts(spec->sync.link);
    if (order->in_place)
        return true;
    order->copy = g_build_filename(plan->staging_dir, STAGE_COPY, NULL);
    build_add_file(build, STAGE_COPY_SCRIPT, 0600, copy_sh);
    for (GStrv link = order->link; *link; link++)
        build_prepare(build, prepare_editable_sh, "follow_editable", spec->sync.link, order->remote_path,
                      order->copy, *link, NULL);
    return !build_find_file(build, STAGE_COPY) ||
           doc_fail(spec->sync.given, build->error,
                    "`" STAGE_COPY "` beside the spec is in the way of the synced copy; rename it");
}

bool build_project(Build *build)
{
    Plan *plan = build->plan;
    if (build->spec->sync.given && !plan_sync(build))
        return false;
    plan_fetch(build);
    if (plan->sync) {
        g_autoptr(Words) patterns = words_new();
        g_auto(GStrv) own = build_texts(build->spec->sync.exclude);
        words_add_all(patterns, (const char **)own);
        exclude_fetched(patterns, plan);
        g_strfreev(plan->sync->exclude);
        plan->sync->exclude = words_end(patterns);
    }

    const struct ServerSpec *server = build->input->server->spec;
    const DocNode *check = build->project.custom_check;
    if (!check && server)
        check = server->settings.custom_check;
    plan->check = check ? g_strdup(check->text) : NULL;
    return true;
}
