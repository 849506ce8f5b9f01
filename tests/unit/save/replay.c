/*
 * Replays what real tools did to a real mount (captured/, made with ./capture). Each tool saved five times
 * into one directory, and each call must get the answer that it got then. A line is a process's number and
 * one of:
 *
 *     is NAME FAMILY                              exit
 *     open HANDLE PATH FLAGS RESULT               release HANDLE
 *     write HANDLE TEXT RESULT                    truncate HANDLE SIZE RESULT
 *     flush HANDLE last|holding|failed|killed RESULT      fsync HANDLE RESULT
 *     rename FROM TO replace|keep RESULT          unlink PATH RESULT
 *     chmod PATH MODE RESULT                      symlink PATH RESULT
 *
 * A RESULT of "-" is one that the program did not get to see.
 */
#include "tests/unit/save/fixture.h"

enum {
    MOST = 32
};

static Caller callers[MOST];
static Handle *handles[MOST];
static pid_t first_pid = 100;

TestSuite(replay, .init = saving_begin, .fini = saving_end);

static int number(const char *word, guint base)
{
    return (int)g_ascii_strtoll(word, NULL, base);
}

static void declare(Caller *caller, char **words)
{
    static const char *const shells[] = {"bash", "dash", "sh", NULL};
    static const char *const copiers[] = {"cp", "mv", "install", "rsync", NULL};
    CallerKind kind = g_strv_contains(shells, words[2])    ? CALLER_SHELL
                      : g_strv_contains(copiers, words[2]) ? CALLER_COPIER
                                                           : CALLER_OTHER;
    *caller = caller_new(kind, first_pid + number(words[0], 10));
    caller->family = first_pid + number(words[3], 10);
    caller->skips_taken_names = strlen(words[2]) == 2 && kind == CALLER_COPIER;
}

static int run_on_handle(Caller caller, const char *dir, char **words)
{
    const char *verb = words[1];
    Handle **handle = &handles[number(words[2], 10)];
    g_autofree char *text = words[3] ? g_strcompress(words[3]) : NULL,
                    *path = g_build_filename(dir, text, NULL);

    if (g_str_equal(verb, "open"))
        return call_open(&caller, path, words[4], handle);
    if (g_str_equal(verb, "write"))
        return call_write(&caller, *handle, text);
    if (g_str_equal(verb, "truncate"))
        return call_truncate(&caller, *handle, number(words[3], 10));
    if (g_str_equal(verb, "fsync"))
        return call_fsync(&caller, *handle);
    if (g_str_equal(verb, "release")) {
        call_release(g_steal_pointer(handle));
        return 0;
    }
    cr_assert_str_eq(verb, "flush");
    caller.holds_file = g_strcmp0(text, "holding") == 0;
    caller.killed = g_strcmp0(text, "killed") == 0;
    caller.failed = caller.killed || g_strcmp0(text, "failed") == 0;
    return call_flush(&caller, *handle);
}

static int run(const char *dir, char **words)
{
    Caller *caller = &callers[number(words[0], 10)];
    const char *verb = words[1];
    g_autofree char *path = g_build_filename(dir, words[2], NULL);

    if (g_str_equal(verb, "is")) {
        declare(caller, words);
    } else if (g_str_equal(verb, "exit")) {
        report_exit(caller->pid, false);
    } else if (g_str_equal(verb, "unlink")) {
        return call_remove(caller, path, false);
    } else if (g_str_equal(verb, "symlink")) {
        return call_symlink(caller, path);
    } else if (g_str_equal(verb, "chmod")) {
        return call_chmod(caller, path, number(words[3], 8));
    } else if (g_str_equal(verb, "rename")) {
        g_autofree char *to = g_build_filename(dir, words[3], NULL);
        return call_rename(caller, path, to, g_str_equal(words[4], "replace"));
    } else {
        return run_on_handle(*caller, dir, words);
    }
    return 0;
}

static int result_of(const char *word)
{
    static const struct {
        const char *name;
        int error;
    } errors[] = {
        {"EACCES", EACCES}, {"EPERM", EPERM}, {"EINVAL", EINVAL}, {"ENOENT", ENOENT}, {"EEXIST", EEXIST}};

    for (size_t i = 0; i < G_N_ELEMENTS(errors); i++)
        if (g_str_equal(word, errors[i].name))
            return -errors[i].error;
    return 0;
}

/* Replays one save, and checks what the directory then is and how many jobs Slurm has had in all. */
static void replay(const char *tool, const char *calls, const char *status, const char *tag, guint jobs)
{
    g_auto(GStrv) lines = g_strsplit(calls, "\n", -1);
    first_pid += MOST;
    for (GStrv line = lines + 1; *line && **line; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", -1);
        const char *recorded = words[g_strv_length(words) - 1];
        int result = run(tool, words);
        cr_assert(g_str_equal(recorded, "-") || result == result_of(recorded), "%s, %s: `%s` gave %d", tool,
                  lines[0], *line, result);
        pass_seconds(0.001);
    }
    read_file(tool, "id");
    cr_assert_str_eq(read_file(tool, "status"), status, "%s, %s", tool, lines[0]);
    cr_assert_eq(slurm.jobs->len, jobs, "%s, %s", tool, lines[0]);
    g_autofree char *whole = g_strconcat("command: \"true\"\nhold: true\ncomment: ", tag, NULL);
    if (tag)
        cr_assert_str_eq(stored(tool, SPEC_NAME), whole, "%s, %s", tool, lines[0]);
}

Test(replay, each_tool_submits_once_and_whole_or_is_refused)
{
    g_autoptr(GDir) folder = g_dir_open(TESTS_DIR "/unit/save/captured", 0, NULL);
    const Caller shell = caller_new(CALLER_SHELL, 2);
    guint jobs = 0;

    for (const char *tool; (tool = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename(TESTS_DIR "/unit/save/captured", tool, NULL), *text = NULL;
        cr_assert(g_file_get_contents(path, &text, NULL, NULL));
        g_auto(GStrv) saves = g_strsplit(text, "== ", -1);
        cr_assert_eq(g_strv_length(saves), 6, "%s", tool);

        cr_assert_eq(call_mkdir(&shell, tool), 0);
        replay(tool, saves[1], "PENDING", "new", ++jobs);
        replay(tool, saves[2], "PENDING", "new", jobs);
        end_job(tool);
        replay(tool, saves[3], "PENDING", "again", ++jobs);
        end_job(tool);
        replay(tool, saves[4], "REJECTED", NULL, jobs);
        replay(tool, saves[5], "PENDING", "mended", ++jobs);
    }
    cr_assert_geq(jobs, 18 * 3);
}
