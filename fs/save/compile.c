#include "fs/save/compile.h"

#include "cache/cache.h"
#include "cache/jobs/files.h"
#include "fs/spec/spec.h"
#include "remote/base/work.h"

#include <unistd.h>

struct Compilation {
    SpecInput input;
    GStringChunk *strings;
    char *folder;
    Link *link;
    const char *mountpoint, *cache_dir;
    struct {
        const char *staging_dir, *inputs, *digest;
    } earlier;        /* the run to compare with; all zero for none */
    Compiled made;    /* the worker's */
    Compiled failure; /* the loop's */
    Compiled *result;
    void (*done)(void *data);
    void *data;
};

static int read_file(const char *path, size_t max, GBytes **out, void *data)
{
    g_autoptr(GByteArray) content = g_byte_array_new();
    struct stat file;
    guint8 block[65536];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return -errno;

    int error = fstat(fd, &file) != 0   ? -errno
                : S_ISDIR(file.st_mode) ? -EISDIR
                : S_ISREG(file.st_mode) ? 0
                                        : -EINVAL;
    for (ssize_t size; !error && (size = read(fd, block, sizeof block));)
        error = size < 0 ? -errno : g_byte_array_append(content, block, size)->len > max ? -EFBIG : 0;
    close(fd);
    if (!error)
        *out = g_byte_array_free_to_bytes(g_steal_pointer(&content));
    return error;
}

/* All but a script on the cluster. */
static void compare_here(Compilation *compilation)
{
    Compiled *made = &compilation->made;
    g_autofree char *error = NULL;
    g_autofree char *digest = made->plan->sync ? project_digest(made->plan->sync, compilation->mountpoint,
                                                                compilation->cache_dir, &error)
                                               : NULL;

    made->unchanged = !error && g_strcmp0(digest, compilation->earlier.digest) == 0 &&
                      g_strcmp0(made->plan->inputs, compilation->earlier.inputs) == 0;
}

static void compile(void *data)
{
    Compilation *compilation = data;
    Compiled *made = &compilation->made;

    if (compilation->folder)
        made->sync = spec_sync_order(&compilation->input, compilation->folder, &made->error);
    else
        made->plan = spec_compile(&compilation->input, &made->error);
    if (made->plan && compilation->earlier.staging_dir)
        compare_here(compilation);
}

static void compilation_unref(void *compilation);

static void script_compared(const LinkReply *reply, void *data)
{
    Compilation *compilation = data;
    compilation->made.unchanged = !reply->status;
    compilation->failure.error =
        "the cluster did not say whether the script there has changed since the last run; save again";
    compilation->result = reply->error ? &compilation->failure : &compilation->made;
    if (compilation->done)
        compilation->done(compilation->data);
    compilation_unref(compilation);
}

static void compare_script(Compilation *compilation)
{
    LinkRequest request = {
        .lane = LANE_FILES,
        .script = "[ \"$(cksum <\"$1\")\" = \"$(cat \"$2/" STAGE_SCRIPT_SUM "\" || echo none)\" ]",
        .args =
            (const char *[]){compilation->made.plan->cluster_script, compilation->earlier.staging_dir, NULL},
    };
    link_request(compilation->link, &request, script_compared, g_rc_box_acquire(compilation));
}

static void compiled(void *data, bool timed_out)
{
    Compilation *compilation = data;
    if (!timed_out && compilation->done && compilation->made.unchanged &&
        compilation->made.plan->cluster_script) {
        compare_script(compilation);
        return;
    }
    compilation->failure.error =
        "the spec was not ready within `timeout`: a file that it names on this computer may be on a disk that "
        "does not answer, or this computer is overloaded; save again";
    compilation->result = timed_out ? &compilation->failure : &compilation->made;
    if (compilation->done)
        compilation->done(compilation->data);
}

static void compilation_clear(void *data)
{
    Compilation *compilation = data;
    plan_free(compilation->made.plan);
    sync_order_free(compilation->made.sync);
    g_free(compilation->made.error);
    g_clear_pointer(&compilation->made.files, g_ptr_array_unref);
    g_bytes_unref(compilation->input.text);
    g_clear_pointer(&compilation->input.earlier, g_ptr_array_unref);
    g_strfreev(compilation->input.environment);
    g_string_chunk_free(compilation->strings);
}

static void compilation_unref(void *compilation)
{
    g_rc_box_release_full(compilation, compilation_clear);
}

static char *keep(Compilation *compilation, const char *text)
{
    return text ? g_string_chunk_insert(compilation->strings, text) : NULL;
}

static Compilation *compilation_new(Tree *tree, void (*done)(void *data), void *data)
{
    Compilation *compilation = g_rc_box_new0(Compilation);
    compilation->strings = g_string_chunk_new(256);
    compilation->done = done;
    compilation->data = data;
    compilation->input = (SpecInput){
        .server = tree->options->server,
        .cluster_home = keep(compilation, cache_home(tree->cache)),
        .cluster_user = keep(compilation, cache_user(tree->cache)),
        .slurm_version = keep(compilation, cache_slurm_version(tree->cache)),
        .local_home = g_get_home_dir(),
        .environment = g_get_environ(),
        .read_file = read_file,
    };
    return compilation;
}

static Compilation *launch(Tree *tree, Compilation *compilation)
{
    work_start(compile, compiled, compilation_unref, g_rc_box_acquire(compilation),
               tree->options->timeout_ms);
    return compilation;
}

static GPtrArray *list_earlier(Compilation *compilation, const Job *run)
{
    GPtrArray *tasks = g_ptr_array_new_with_free_func(g_free);

    for (int task = -1; (task = ranges_next(run->all_tasks, task)) >= 0;) {
        bool may_write = job_has_started(run, task) || !job_has_ended(run, task);
        g_autofree char *point = plan_point(run->plan, task),
                        *out = may_write ? job_out_path(run, task) : NULL;
        EarlierTask each = {task, keep(compilation, point), keep(compilation, out),
                            job_state(run, task) == STATE_COMPLETED};
        g_ptr_array_add(tasks, g_memdup(&each, sizeof each));
    }
    return tasks;
}

Compilation *compilation_start(Tree *tree, const Job *job, const Job *last_run, const char *only_tasks,
                               bool compare, void (*done)(void *data), void *data)
{
    Compilation *compilation = compilation_new(tree, done, data);
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%Y%m%d-%H%M%S");
    g_autofree char *token = g_strdup_printf("%s-%08x%04x", time, g_random_int(), g_random_int() & 0xffff);

    compilation->input.text = g_bytes_ref(job_files_find(job, SPEC_NAME)->data);
    compilation->input.files = compilation->made.files = job_files_collect(job);
    compilation->input.directory = keep(compilation, job->dir);
    compilation->input.token = keep(compilation, token);
    compilation->input.only_tasks = keep(compilation, only_tasks);
    compilation->made.in_part = compilation->failure.in_part = only_tasks != NULL;
    if (last_run && last_run->plan && last_run->record->shape == SHAPE_ARRAY && !last_run->purged)
        compilation->input.earlier = list_earlier(compilation, last_run);
    if (compare && job->plan) {
        compilation->link = tree->cache->link;
        compilation->mountpoint = keep(compilation, tree->cache->options.mountpoint);
        compilation->cache_dir = keep(compilation, tree->cache->options.cache_dir);
        compilation->earlier.staging_dir = keep(compilation, job->plan->staging_dir);
        compilation->earlier.inputs = keep(compilation, job->plan->inputs);
        compilation->earlier.digest = keep(compilation, job->digest);
    }
    return launch(tree, compilation);
}

Compilation *compilation_start_sync(Tree *tree, const char *folder)
{
    Compilation *compilation = compilation_new(tree, (void (*)(void *))cache_news, tree->cache);
    compilation->folder = keep(compilation, folder);
    return launch(tree, compilation);
}

Compiled *compilation_result(Compilation *compilation)
{
    return compilation->result;
}

void compilation_release(Compilation *compilation)
{
    if (!compilation)
        return;
    compilation->done = NULL;
    compilation_unref(compilation);
}
