/* The journal's file: its migration, and what counts as damage and as a commit. */
#include "cache/journal/database.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

static char *folder, *path, *warning, *error;

static void shell(const char *command)
{
    const char *journals = TESTS_DIR "/mount/journals";
    const char *argv[] = {"/bin/sh", "-ec", command, journals, NULL};
    int status = -1;
    g_spawn_sync(folder, (char **)argv, NULL, 0, NULL, NULL, NULL, NULL, &status, NULL);
    cr_assert_eq(status, 0, "%s", command);
}

static void set_up(void)
{
    folder = g_dir_make_tmp("database-XXXXXX", NULL);
    path = g_build_filename(folder, "journal.db", NULL);
}

static void tear_down(void)
{
    shell("rm -r \"$PWD\"");
    g_free(folder);
    g_free(path);
    g_free(warning);
    g_free(error);
}

TestSuite(database, .init = set_up, .fini = tear_down, .timeout = 60);

static Database *try_open(void)
{
    g_clear_pointer(&error, g_free);
    return database_open(folder, &warning, &error);
}

static void open_and_close(void)
{
    Database *database = try_open();
    cr_assert(database && !warning, "%s", error ? error : warning);
    database_close(database);
}

static void assert_refused(const char *cause)
{
    cr_assert_null(try_open());
    cr_assert(g_regex_match_simple(cause, error, 0, 0), "%s", error);
    cr_assert_null(warning);
    shell("! ls | grep -e damaged -e check-journal");
}

/* Format 1, with 3 MB of content that eight jobs hold each, and a copy of that journal as `before`. */
static void install_format_1(void)
{
    shell("rm -f journal.db*; install -m 600 \"$0/format-1-files.db\" journal.db;"
          "sqlite3 journal.db \"INSERT INTO files VALUES(100, 0, x'61', 33188, 7, randomblob(3000000));"
          "  INSERT INTO files SELECT value, layer, path, mode, mtime, data"
          "  FROM files, generate_series(101, 107) WHERE job = 100\";"
          "cp journal.db before");
}

/* Compares every row with `before`. `files` names the files with their content. */
static void assert_whole(int format, const char *files)
{
    g_autofree char *command = g_strdup_printf(
        "rows() { sqlite3 -quote $1 \"PRAGMA integrity_check; SELECT * FROM jobs; SELECT * FROM tasks;"
        "  SELECT * FROM events; SELECT * FROM meta;"
        "  SELECT job, layer, path, mode, mtime, sha3(data) FROM $2 ORDER BY 1, 2, 3\"; };"
        "rows before files >expected; rows journal.db %s | cmp - expected;"
        "test $(sqlite3 journal.db 'PRAGMA user_version') = %d",
        files, format);
    shell(command);
}

static void assert_migrated(void)
{
    open_and_close();
    assert_whole(2, "whole_files");
    shell("test $(cat journal.db* | wc -c) -lt 3200000");
}

Test(database, format_1_is_converted_whole_and_shrinks)
{
    install_format_1();
    assert_migrated();
    shell("install -m 600 \"$0/format-1.db\" journal.db; cp journal.db before");
    assert_migrated();
}

static int writes_left;
static sqlite3_syscall_ptr real_write;

static ssize_t write_or_die(int fd, const void *data, size_t size, off_t offset)
{
    if (writes_left-- == 0)
        raise(SIGKILL);
    return ((ssize_t(*)(int, const void *, size_t, off_t))real_write)(fd, data, size, offset);
}

static ssize_t refuse_write(int fd, const void *data, size_t size, off_t offset)
{
    if (writes_left-- > 0)
        return ((ssize_t(*)(int, const void *, size_t, off_t))real_write)(fd, data, size, offset);
    errno = ENOSPC;
    return -1;
}

/* Replaces SQLite's pread() or pwrite(), whichever variant it was built with. NULL undoes that. */
static sqlite3_syscall_ptr replace_call(const char *name, sqlite3_syscall_ptr call)
{
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    g_autofree char *large = g_strconcat(name, "64", NULL);
    const char *used = vfs->xGetSystemCall(vfs, large) ? large : name;
    sqlite3_syscall_ptr before = vfs->xGetSystemCall(vfs, used);
    cr_assert_eq(vfs->xSetSystemCall(vfs, used, call), SQLITE_OK);
    return before;
}

Test(database, a_crash_at_any_point_of_the_conversion_loses_nothing)
{
    int crashes = 0;
    for (int writes = 0, status = -1; status != 0; writes += 900) {
        install_format_1();
        pid_t child = fork();
        if (child == 0) {
            writes_left = writes;
            real_write = replace_call("pwrite", (sqlite3_syscall_ptr)write_or_die);
            _exit(try_open() ? 0 : 1);
        }
        cr_assert_eq(waitpid(child, &status, 0), child);
        cr_assert(status == 0 || WIFSIGNALED(status));
        crashes += status != 0;
        assert_migrated();
    }
    cr_assert_gt(crashes, 4);
}

Test(database, a_full_disk_leaves_format_1_whole_or_puts_off_the_shrinking)
{
    install_format_1();
    writes_left = 500;
    real_write = replace_call("pwrite", (sqlite3_syscall_ptr)refuse_write);
    assert_refused("the disk or the quota is full");
    shell("cmp journal.db before; test ! -s journal.db-wal");
    assert_whole(1, "files");

    writes_left = 2000;
    open_and_close();
    assert_whole(2, "whole_files");
    shell("test $(wc -c <journal.db) -gt 20000000");
    replace_call("pwrite", NULL);
    assert_migrated();
}

static off_t bad_offset;

static ssize_t fail_read(int fd, void *data, size_t size, off_t offset)
{
    if (offset != bad_offset)
        return pread(fd, data, size, offset);
    errno = EIO;
    return -1;
}

Test(database, an_io_error_a_lock_or_a_permission_is_reported_and_moves_nothing)
{
    shell("install -m 600 \"$0/format-1-files.db\" journal.db");
    open_and_close();
    shell("cp journal.db before");

    replace_call("pread", (sqlite3_syscall_ptr)fail_read);
    for (bad_offset = 0; bad_offset < 50000; bad_offset += 4096)
        assert_refused("Input/output error|I/O error");
    replace_call("pread", NULL);

    sqlite3 *other = NULL;
    sqlite3_open(path, &other);
    cr_assert_eq(sqlite3_exec(other, "BEGIN EXCLUSIVE", NULL, NULL, NULL), SQLITE_OK);
    assert_refused("locked");
    sqlite3_close(other);

    uid_t user = geteuid() ? geteuid() : 65534;
    shell("chmod 777 . lock; chmod 444 journal.db");
    cr_assert_eq(seteuid(user), 0);
    Database *database = try_open();
    cr_assert_eq(seteuid(getuid()), 0);
    cr_assert(!database && !warning && strstr(error, "Permission denied"), "%s", error);
    shell("cmp journal.db before");
}

static int commit_row(Database *database, const char *meanwhile)
{
    int result = database_begin(database);
    if (result)
        return result;
    cr_assert_eq(database_run(database, "INSERT INTO events(line) VALUES('x')", NULL, NULL, NULL), 0);
    shell(meanwhile);
    return database_commit(database);
}

Test(database, a_commit_fails_once_the_journal_is_deleted_or_replaced)
{
    static const char *const faults[] = {
        "rm ./*",
        "rm journal.db",
        "rm journal.db-wal",
        "cp journal.db new; mv new journal.db",
        "sleep 0.1; cp \"$0/format-1.db\" journal.db",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        shell("rm -f ./*");
        Database *database = try_open();
        cr_assert_eq(commit_row(database, ":"), 0);
        shell(faults[i]);
        cr_assert_eq(commit_row(database, ":"), -EIO, "%s", faults[i]);
        cr_assert_eq(commit_row(database, ":"), -EIO, "%s", faults[i]);
        cr_assert(strstr(database_error(database), "deleted or replaced"));
        database_close(database);
    }
    shell("rm -f ./*");
    Database *database = try_open();
    cr_assert_eq(commit_row(database, "rm ./*"), -EIO);
    database_close(database);
}
