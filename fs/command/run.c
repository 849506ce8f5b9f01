/* The `run` executables. They only read and write the mount's files, as a user could. */
#include "fs/command/run_follow.h"
#include "fs/command/run_spec.h"
#include "fs/command/say.h"
#include "fs/command/verbs.h"
#include "remote/base/object.h"
#include "remote/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAUSE_US = 200 * 1000,
    MOST_NAMESAKES = 100000,
};

static const char help[] =
    "run [KEY=VALUE]... -- COMMAND...     run a command as a job, and show its output\n"
    "run SPEC.yaml [KEY=VALUE]...         the same for a spec\n"
    "run SCRIPT [KEY=VALUE]... -- ARG...  the same for a batch script\n"
    "run [KEY=VALUE]...                   an interactive shell in a new allocation\n"
    "jobs/NAME/run [KEY=VALUE]...         that job again, with the code as it is now\n"
    "\n"
    "The keys are a spec's: gpus=1 time=1h sync=. env.SEED=3 'modules=[gcc, cuda]'\n"
    "  name=NAME    the directory in jobs/\n"
    "  --replace    cancel a job that is live there\n"
    "  -d           submit, print the id and return\n"
    "\n"
    "It exits with the job's exit status. Ctrl-C cancels the job; a lost terminal does not.\n"
    "At or below a folder with a .cluster.yaml, that folder is synced, unless you write sync=false.\n";

typedef struct {
    const RunSpec *spec;
    const char *mountpoint;
    char *folder; /* in jobs/ */
    bool is_ours; /* nothing of the user's is in it, so it can go if no job comes of it */
    int lock;
} Run;

static bool is_live(const json_t *info)
{
    static const char *const phases[] = {"pending", "running", "paused", NULL};
    return !info || g_strv_contains(phases, object_text(info, "phase") ? object_text(info, "phase") : "");
}

static void tell_lines(const char *text)
{
    g_autofree char *printable = text_printable_lines(text);
    g_printerr("%s\n", printable);
}

static bool replace_live_job(const Run *run)
{
    if (!run->spec->replace)
        return complain("the job in %s is live; add --replace to cancel it, or choose another name=",
                        run->folder);
    complain("cancelling the job in %s", run->folder);
    int error = run_write_file(run->folder, "ctl", "cancel\n");
    g_autofree char *state = error ? NULL : run_read_file(run->folder, "wait");
    return state || complain("it could not be cancelled; see %s/events", run->folder);
}

/* By itself it takes over only what an earlier `run` has left. Detached jobs each get a directory to come
 * back to. */
static bool may_reuse(const Run *run, const json_t *info)
{
    g_autofree char *text = run_read_file(run->folder, "spec.yaml");
    return text && g_str_has_prefix(text, RUN_MARK) && g_strcmp0(object_text(info, "phase"), "draft") != 0 &&
           !object_text(info, "error") && !json_is_true(json_object_get(info, "protected")) &&
           (is_live(info) ? run->spec->replace : !run->spec->detach || run->spec->replace) &&
           !run->spec->dry_run;
}

static bool choose_folder(Run *run)
{
    for (int number = 1; number < MOST_NAMESAKES; number++) {
        /* NAME-2 would be taken for a job with the id 2. */
        g_free(run->folder);
        run->folder = g_strdup_printf(number > 1 ? "%s/jobs/%s.%d" : "%s/jobs/%s", run->mountpoint,
                                      run->spec->name, number);
        if (mkdir(run->folder, 0777) == 0)
            return run->is_ours = true;
        if (errno != EEXIST)
            return complain("cannot make %s: %s", run->folder, g_strerror(errno));
        if (!run->spec->named && run->spec->detach && !run->spec->replace)
            continue;
        json_t *info = run_read_info(run->folder);
        bool fits = run->spec->named || may_reuse(run, info), live = is_live(info);
        json_decref(info);
        if (fits) {
            run->is_ours = !run->spec->named;
            return !live || replace_live_job(run);
        }
    }
    return complain("jobs/ is full of %s; choose a name=", run->spec->name);
}

static char *await_id(const Run *run)
{
    char *id;
    while (!(id = run_read_file(run->folder, "id")) && errno == EHOSTUNREACH)
        g_usleep(PAUSE_US);
    return id;
}

/* A save runs nothing if it changes nothing, and on a mount with `confirm` it only checks. */
static char *submit(Run *run)
{
    const RunSpec *spec = run->spec;
    g_autofree char *old = run_read_file(run->folder, "spec.yaml"),
                    *earlier = run_read_file(run->folder, "id");
    g_autofree char *whole = old ? g_strconcat(old, "\n", NULL) : NULL;
    bool saves = spec->text && (spec->dry_run || spec->reuses || g_strcmp0(whole, spec->text) != 0);

    int error = saves ? run_write_file(run->folder, "spec.yaml", spec->text) : 0;
    g_autofree char *status = run_read_file(run->folder, "status");
    if (!error && !spec->dry_run && !run_was_interrupted() && (!saves || g_strcmp0(status, "DRAFT") == 0))
        error = run_write_file(run->folder, "ctl", saves ? "submit\n" : "resubmit\n");
    close(run->lock);
    if (error && error != EINVAL) {
        complain("cannot submit in %s: %s; see its events", run->folder, g_strerror(error));
        return NULL;
    }
    g_autofree char *id = await_id(run);
    return id && !(earlier && g_str_equal(earlier, id)) ? g_steal_pointer(&id) : NULL;
}

static int end_without_job(const Run *run)
{
    g_autoptr(json_t) info = run_read_info(run->folder);
    bool passed = run->spec->dry_run && !object_text(info, "error") && object_text(info, "notice") &&
                  g_str_has_prefix(object_text(info, "notice"), "dry run passed");
    const char *words = object_text(info, "error") ? object_text(info, "error") : object_text(info, "notice");
    g_autofree char *explained = words ? run_spec_explain(run->spec, words) : NULL;
    g_autofree char *events = words ? NULL : run_read_file(run->folder, "events");
    if (events && g_strrstr(events, "not submitted: "))
        explained = g_strdup(g_strrstr(events, "not submitted: "));
    passed |= run->spec->reuses && g_strcmp0(object_text(info, "state"), "COMPLETED") == 0;

    run_stop_attending();
    if (explained)
        tell_lines(explained);
    if (run->is_ours && g_strcmp0(object_text(info, "phase"), "unknown") != 0 && !is_live(info) &&
        !object_text(info, "id")) {
        run_write_file(run->folder, "ctl", "unprotect\n");
        rmdir(run->folder);
    }
    return passed ? EXIT_SUCCESS : run_was_interrupted() ? 128 + SIGINT : EXIT_USAGE;
}

static int exit_status_of(const json_t *info, const char *state)
{
    json_int_t code = object_number(info, "exit_code");
    json_int_t signal = object_number(info, "signal");

    if (g_str_equal(state, "COMPLETED"))
        return EXIT_SUCCESS;
    if (run_was_interrupted())
        return 128 + SIGINT;
    return code > 0 && code < 256 ? (int)code : signal > 0 && signal < 128 ? 128 + (int)signal : EXIT_FAILURE;
}

static int follow(const Run *run, const char *folder)
{
    g_autofree char *table = g_build_filename(folder, "tasks.tsv", NULL);
    bool is_array = access(table, F_OK) == 0;

    if (is_array)
        complain("it is an array; its logs are in %s/tasks", run->folder);
    g_autofree char *state = run_follow(folder, !is_array);
    if (!state) {
        complain("the mount is gone, and the job goes on");
        return EXIT_FAILURE;
    }
    g_autoptr(json_t) info = run_read_info(folder);
    const char *transfer = object_text(info, "transfer");
    int status = exit_status_of(info, state);
    if (transfer)
        complain("%s", transfer);
    complain("%s", state);
    g_autofree char *diagnosis = status && !run_was_interrupted() ? run_read_file(folder, "diagnosis") : NULL;
    /* The log has just been shown. */
    g_auto(GStrv) parts =
        diagnosis && !is_array
            ? g_regex_split_simple("\n\nThe (?:last traceback|log ends):", diagnosis, G_REGEX_RAW, 0)
            : NULL;
    if (diagnosis)
        tell_lines(parts && parts[0] ? parts[0] : diagnosis);
    return !status && transfer && strstr(transfer, " failed: ") ? EXIT_FAILURE : status;
}

static int enter(const Run *run, const char *folder)
{
    for (;; g_usleep(PAUSE_US)) {
        g_autoptr(json_t) info = run_read_info(folder);
        if (!info && errno != EHOSTUNREACH)
            return complain("the mount is gone, and the job goes on") + EXIT_FAILURE;
        if (info && (!is_live(info) || run_was_interrupted()))
            return follow(run, folder);
        if (g_strcmp0(object_text(info, "state"), "RUNNING") == 0)
            break;
    }
    g_autofree char *shell = g_build_filename(run->folder, "shell", NULL);
    sigset_t none;
    run_stop_attending();
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    execl(shell, shell, "--end", NULL);
    return complain("cannot run %s: %s", shell, g_strerror(errno)) + EXIT_FAILURE;
}

static int run_job(Run *run)
{
    if (!choose_folder(run))
        return EXIT_USAGE;
    run_attend(run->mountpoint, run->folder);
    g_autofree char *id = submit(run);
    if (!id)
        return end_without_job(run);

    g_autofree char *by_id = g_build_filename(run->mountpoint, "by-id", id, NULL);
    g_autoptr(json_t) info = run_read_info(by_id);
    const json_t *warnings = json_object_get(info, "warnings");
    run_attend_id(by_id);
    complain("job %s in %s", id, run->folder);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        complain("warning: %s", json_string_value(json_array_get(warnings, i)));
    if (run->spec->detach && !run_was_interrupted()) {
        say("%s", id);
        return EXIT_SUCCESS;
    }
    return run->spec->interactive ? enter(run, by_id) : follow(run, by_id);
}

int verb_run(const Arguments *arguments)
{
    g_autoptr(GPtrArray) all = g_ptr_array_copy(arguments->words, NULL, NULL);
    g_ptr_array_add(all, NULL);
    char **words = (char **)all->pdata;
    g_autofree char *jobs = g_build_filename(words[0], "jobs", NULL),
                    *connection = run_read_file(words[0], "connection");
    g_autofree char *again = *words[1] ? g_build_filename(jobs, words[1], NULL) : NULL;

    /* Not jobs/, whose opening may wait for squeue. */
    int lock = connection ? open(words[0], O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (lock < 0)
        return complain("nothing is mounted at %s; mount it with: slurmfs CLUSTER %s", words[0], words[0]) +
               EXIT_USAGE;
    g_autoptr(RunSpec) spec = run_spec_new(words + 2, again);
    if (!spec || spec->help) {
        close(lock);
        return spec && fputs(help, stdout) >= 0 ? EXIT_SUCCESS : EXIT_USAGE;
    }
    /* Two of these must not choose the same directory. */
    flock(lock, LOCK_EX);
    Run run = {spec, words[0], .lock = lock};
    int status = run_job(&run);
    /* Other threads may be in a call on the mount. */
    fflush(stdout);
    _exit(status);
}
