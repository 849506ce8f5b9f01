#include "cache/journal/database.h"

#include "remote/base/text.h"
#include "remote/base/work.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT 1

/* A larger journal is checked only after damage has shown, since the check reads all of it. */
enum {
    ALWAYS_CHECKED_SIZE = 32 << 20
};

static const char schema[] =
    "BEGIN;"
    "CREATE TABLE meta(name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;"
    "CREATE TABLE jobs(key INTEGER PRIMARY KEY, active INTEGER, day TEXT, id INTEGER, submitted INTEGER,"
    "                  doc TEXT);"
    "CREATE INDEX jobs_active ON jobs(active) WHERE active;"
    "CREATE INDEX jobs_day ON jobs(day) WHERE day IS NOT NULL;"
    "CREATE INDEX jobs_id ON jobs(id, submitted, day);"
    "CREATE TABLE tasks(job INTEGER, task INTEGER, doc TEXT, PRIMARY KEY(job, task)) WITHOUT ROWID;"
    "CREATE TABLE files(job INTEGER, layer INTEGER, path BLOB, mode INTEGER, mtime INTEGER, data BLOB,"
    "                   PRIMARY KEY(job, layer, path));"
    "CREATE TABLE events(number INTEGER PRIMARY KEY, line TEXT);"
    "PRAGMA user_version = " G_STRINGIFY(FORMAT) ";"
                                                 "COMMIT;";

struct Database {
    char *path, *damage_mark, *error;
    int lock;
    sqlite3 *sqlite;
    GHashTable *statements;
};

void row_fill(Row *row, const char *types, va_list values)
{
    *row = (Row){0};
    for (Cell *cell = row->cells; *types; cell++, types++) {
        cell->type = *types == 's' ? 'b' : *types;
        if (*types == 'i') {
            cell->number = va_arg(values, gint64);
        } else if (*types == 'b') {
            GBytes *bytes = va_arg(values, GBytes *);
            cell->bytes = bytes ? g_bytes_ref(bytes) : NULL;
        } else {
            const char *text = va_arg(values, const char *);
            cell->bytes = text ? g_bytes_new(text, strlen(text)) : NULL;
        }
    }
}

void row_clear(Row *row)
{
    for (int i = 0; i < ROW_WIDTH; i++)
        g_clear_pointer(&row->cells[i].bytes, g_bytes_unref);
}

static bool is_damage(int code)
{
    return (code & 0xff) == SQLITE_CORRUPT || (code & 0xff) == SQLITE_NOTADB;
}

/* SQLite calls a quota an I/O error, and after a commit only the file itself remembers the cause. */
static bool lacks_room(Database *database, int which_file)
{
    sqlite3_file *file = NULL;
    int cause = 0;

    sqlite3_file_control(database->sqlite, "main", which_file, &file);
    if (file && file->pMethods)
        file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &cause);
    return cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
}

static int fail(Database *database, int code)
{
    bool full = (code & 0xff) == SQLITE_FULL ||
                ((code & 0xff) == SQLITE_IOERR && (lacks_room(database, SQLITE_FCNTL_JOURNAL_POINTER) ||
                                                   lacks_room(database, SQLITE_FCNTL_FILE_POINTER)));

    g_free(database->error);
    database->error = g_strdup_printf("%s: %s", database->path,
                                      full ? "the disk or the quota is full; free some space there"
                                      : is_damage(code) ? "it is damaged; mount again to set it aside"
                                                        : sqlite3_errstr(code));
    if (is_damage(code))
        g_file_set_contents(database->damage_mark, "", 0, NULL);
    return full ? -ENOSPC : -EIO;
}

static void bind_cell(sqlite3_stmt *statement, int index, const Cell *cell)
{
    gsize size = 0;
    const char *data = cell->bytes ? g_bytes_get_data(cell->bytes, &size) : NULL;

    if (cell->type == 'i')
        sqlite3_bind_int64(statement, index, cell->number);
    else if (cell->bytes && cell->type == 't')
        sqlite3_bind_text64(statement, index, data ? data : "", size, SQLITE_STATIC, SQLITE_UTF8);
    else if (cell->bytes)
        sqlite3_bind_blob64(statement, index, data ? data : "", size, SQLITE_STATIC);
}

static void read_row(sqlite3_stmt *statement, Row *row)
{
    for (int i = 0; i < MIN(sqlite3_column_count(statement), ROW_WIDTH); i++) {
        int type = sqlite3_column_type(statement, i);
        if (type == SQLITE_INTEGER) {
            row->cells[i].number = sqlite3_column_int64(statement, i);
        } else if (type != SQLITE_NULL) {
            const void *data = sqlite3_column_blob(statement, i);
            row->cells[i].bytes = g_bytes_new(data, sqlite3_column_bytes(statement, i));
        }
    }
}

static int run(Database *database, const char *sql, const Row *values, void (*each)(Row *, void *),
               void *data)
{
    sqlite3_stmt *statement = g_hash_table_lookup(database->statements, sql);
    int code = statement ? SQLITE_OK : sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL);
    if (code != SQLITE_OK)
        return code;
    g_hash_table_insert(database->statements, (char *)sql, statement);

    for (int i = 0; values && i < ROW_WIDTH && values->cells[i].type; i++)
        bind_cell(statement, i + 1, &values->cells[i]);
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        Row row = {0};
        read_row(statement, &row);
        if (each)
            each(&row, data);
        row_clear(&row);
    }
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return code == SQLITE_DONE ? SQLITE_OK : code;
}

int database_run(Database *database, const char *sql, const Row *values, void (*each)(Row *row, void *data),
                 void *data)
{
    int code = run(database, sql, values, each, data);
    if (code == SQLITE_OK)
        return 0;
    int error = fail(database, code);
    if (!sqlite3_get_autocommit(database->sqlite))
        run(database, "ROLLBACK", NULL, NULL, NULL);
    return error;
}

const char *database_error(Database *database)
{
    return database->error;
}

static void disconnect(Database *database)
{
    GHashTableIter iter;
    void *statement;
    for (g_hash_table_iter_init(&iter, database->statements);
         g_hash_table_iter_next(&iter, NULL, &statement);)
        sqlite3_finalize(statement);
    g_hash_table_remove_all(database->statements);
    sqlite3_close(g_steal_pointer(&database->sqlite));
}

void database_close(Database *database)
{
    if (!database)
        return;
    disconnect(database);
    if (database->lock >= 0)
        close(database->lock);
    g_hash_table_unref(database->statements);
    g_free(database->path);
    g_free(database->damage_mark);
    g_free(database->error);
    g_free(database);
}

static void take_number(Row *row, void *number)
{
    *(gint64 *)number = row->cells[0].number;
}

/* SQLite would delete such a log. */
static bool has_lost_its_start(const Database *database, const struct stat *file)
{
    g_autofree char *path = g_strconcat(database->path, "-wal", NULL);
    struct stat log;
    return file->st_size == 0 && stat(path, &log) == 0 && log.st_size > 0;
}

/* Opens the file and looks at it, changing nothing. */
static int inspect(Database *database, gint64 *format)
{
    struct stat file = {0};
    int fd = open(database->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0) {
        fstat(fd, &file);
        close(fd);
        if (has_lost_its_start(database, &file))
            return SQLITE_CORRUPT;
    }
    int code = sqlite3_open_v2(database->path, &database->sqlite, SQLITE_OPEN_READWRITE, NULL);
    if (code != SQLITE_OK)
        return code;
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    /* With an exclusive lock the write-ahead log needs no shared memory, which NFS does not have. */
    code = run(database, "PRAGMA locking_mode = EXCLUSIVE", NULL, NULL, NULL);
    if (code == SQLITE_OK)
        code = run(database, "PRAGMA user_version", NULL, take_number, format);
    if (code != SQLITE_OK || *format > FORMAT)
        return code;

    gint64 faults = 0;
    if (*format != FORMAT)
        code = run(database, "SELECT count(*) FROM sqlite_schema", NULL, take_number, &faults);
    else if (file.st_size < ALWAYS_CHECKED_SIZE || access(database->damage_mark, F_OK) == 0)
        code = run(database,
                   "SELECT (SELECT count(*) FROM pragma_quick_check WHERE quick_check != 'ok')"
                   "     + (SELECT count(*) FROM jobs WHERE NOT json_valid(doc))"
                   "     + (SELECT count(*) FROM meta, tasks, files, events WHERE 0)",
                   NULL, take_number, &faults);
    return faults || code == SQLITE_ERROR ? SQLITE_CORRUPT : code;
}

static bool set_aside(Database *database, char **warning)
{
    g_autofree char *aside =
        g_strdup_printf("%s.damaged-%" G_GINT64_FORMAT, database->path, g_get_real_time());
    g_autofree char *log = g_strconcat(database->path, "-wal", NULL);
    g_autofree char *log_aside = g_strconcat(aside, "-wal", NULL);

    disconnect(database);
    if ((rename(log, log_aside) != 0 && errno != ENOENT) || rename(database->path, aside) != 0)
        return false;
    *warning =
        g_strdup_printf("the journal was damaged and is set aside as %s; drafts and directory names stay "
                        "in it, and jobs that Slurm still knows show as NAME-ID",
                        aside);
    return true;
}

/* On a full disk the lock goes unsigned. */
static void sign_lock(int lock)
{
    g_autofree char *holder = g_strdup_printf("process %d on %s", getpid(), g_get_host_name());
    if (ftruncate(lock, 0) == 0 && pwrite(lock, holder, strlen(holder), 0) < 0)
        g_debug("cannot sign the lock: %s", g_strerror(errno));
}

/* A copy of the mount in another mount namespace keeps its daemon alive after an unmount. */
static char *describe_holder(int lock, const char *folder)
{
    char holder[128] = "";
    bool known = pread(lock, holder, sizeof holder - 1, 0) > 0;
    return g_strdup_printf(
        "another mount holds the state folder %s; unmount it, or if that is done, kill %s; or "
        "give this one its own with -o state=DIR",
        folder, known ? holder : "its slurmfs");
}

static bool take_lock(Database *database, const char *folder, char **error)
{
    g_autofree char *path = g_build_filename(folder, "lock", NULL);
    if (g_mkdir_with_parents(folder, 0700) == 0)
        database->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    /* A mount that was just unmounted holds it for a moment longer. */
    gint64 deadline = clock_now() + 4 * G_USEC_PER_SEC;
    int result = -1;
    while (database->lock >= 0 && (result = flock(database->lock, LOCK_EX | LOCK_NB)) != 0 &&
           errno == EWOULDBLOCK && clock_now() < deadline)
        g_usleep(10000);

    if (result == 0)
        sign_lock(database->lock);
    else if (errno == EWOULDBLOCK)
        *error = describe_holder(database->lock, folder);
    else
        *error = g_strdup_printf("cannot use the state folder %s: %s; choose another with -o state=DIR",
                                 folder, g_strerror(errno));
    return result == 0;
}

static bool prepare(Database *database, char **warning, char **error)
{
    gint64 format = 0;
    int code = inspect(database, &format);
    if (is_damage(code) && set_aside(database, warning)) {
        format = 0;
        code = inspect(database, &format);
    }
    if (code == SQLITE_OK && format > FORMAT) {
        *error =
            g_strdup_printf("%s was written by a newer slurmfs (format %d, and this one reads %d); upgrade, "
                            "or choose another folder with -o state=DIR",
                            database->path, (int)format, FORMAT);
        return false;
    }
    if (code == SQLITE_OK)
        code = sqlite3_exec(database->sqlite,
                            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                            "PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -512",
                            NULL, NULL, NULL);
    if (code == SQLITE_OK && format != FORMAT)
        code = sqlite3_exec(database->sqlite, schema, NULL, NULL, NULL);
    if (code != SQLITE_OK) {
        fail(database, code);
        *error = g_strconcat("cannot open the journal ", database->error, NULL);
        return false;
    }
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    unlink(database->damage_mark);
    return true;
}

Database *database_open(const char *folder, char **warning, char **error)
{
    Database *database = g_new0(Database, 1);
    database->lock = -1;
    database->path = g_build_filename(folder, "journal.db", NULL);
    database->damage_mark = g_build_filename(folder, "check-journal", NULL);
    database->statements = g_hash_table_new(g_str_hash, g_str_equal);

    if (take_lock(database, folder, error) && prepare(database, warning, error))
        return database;
    database_close(database);
    return NULL;
}
