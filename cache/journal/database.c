#include "cache/journal/database.h"

#include "remote/base/clock.h"
#include "remote/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A larger journal is checked only after damage has shown, since the check reads all of it. */
enum {
    ALWAYS_CHECKED_SIZE = 32 << 20
};

/* Entry N turns format N into the next. A new journal has format 0, and takes every step. */
static const char *const migrations[] = {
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
    "PRAGMA user_version = 1",

    /* A file is written by inserting it into `whole_files`. database_commit() empties `released`. */
    "ALTER TABLE files RENAME TO old_files;"
    "CREATE TABLE files(job INTEGER, layer INTEGER, path BLOB, mode INTEGER, mtime INTEGER, digest TEXT,"
    "                   PRIMARY KEY(job, layer, path)) WITHOUT ROWID;"
    "CREATE INDEX files_digest ON files(digest);"
    "CREATE TABLE contents(digest TEXT PRIMARY KEY, data BLOB);"
    "CREATE TABLE released(digest TEXT);"
    "CREATE TRIGGER release_content AFTER DELETE ON files BEGIN INSERT INTO released VALUES(old.digest); END;"
    "CREATE VIEW whole_files AS SELECT files.*, data FROM files LEFT JOIN contents USING(digest);"
    "CREATE TRIGGER write_file INSTEAD OF INSERT ON whole_files BEGIN"
    "  DELETE FROM files WHERE job = new.job AND layer = new.layer AND path = new.path;"
    "  INSERT INTO files VALUES(new.job, new.layer, new.path, new.mode, new.mtime, new.digest);"
    "  INSERT OR IGNORE INTO contents SELECT new.digest, new.data WHERE new.data IS NOT NULL;"
    "END;"
    "INSERT INTO files SELECT job, layer, path, mode, mtime, sha256(data) FROM old_files;"
    "INSERT OR IGNORE INTO contents SELECT digest, data FROM old_files JOIN files USING(job, layer, path)"
    "  WHERE digest IS NOT NULL;"
    "DROP TABLE old_files;"
    "PRAGMA user_version = 2",
};

enum {
    FORMAT = G_N_ELEMENTS(migrations),
    SPARE_PAGES = 256, /* so many free pages stay in the file, for the next writes */
};

struct Database {
    char *path, *wal_path, *error;
    char *check_request; /* a file that makes the next mount check the journal, whatever its size */
    int lock;
    sqlite3 *sqlite;
    GHashTable *statements;
    struct stat file, wal; /* as the last commit left them */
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

/* The errno of the last call that failed on the journal or its write-ahead log, or 0. */
static int system_error(Database *database)
{
    static const int files[] = {SQLITE_FCNTL_JOURNAL_POINTER, SQLITE_FCNTL_FILE_POINTER};
    int cause = 0;

    for (size_t i = 0; database->sqlite && !cause && i < G_N_ELEMENTS(files); i++) {
        sqlite3_file *file = NULL;
        sqlite3_file_control(database->sqlite, "main", files[i], &file);
        if (file && file->pMethods)
            file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &cause);
    }
    return cause;
}

/* SQLite also reports corruption when read() fails with EIO, though the file may be whole. */
static bool is_damage(Database *database, int code)
{
    return (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) && !system_error(database);
}

static int fail_with(Database *database, const char *cause)
{
    g_free(database->error);
    database->error = g_strdup_printf("%s: %s", database->path, cause);
    return -EIO;
}

/* SQLite reports a full quota as an I/O error, so the errno decides. */
static int fail(Database *database, int code)
{
    int cause = code == SQLITE_IOERR || code == SQLITE_CORRUPT ? system_error(database) : 0;

    if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG) {
        fail_with(database, "the disk or the quota is full; free some space there");
        return -ENOSPC;
    }
    if (!is_damage(database, code))
        return fail_with(database, cause ? g_strerror(cause) : sqlite3_errstr(code));
    g_file_set_contents(database->check_request, "", 0, NULL);
    return fail_with(database, "it is damaged; mount again to set it aside");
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

static int execute(Database *database, const char *sql)
{
    return sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL);
}

static void take_number(Row *row, void *number)
{
    *(gint64 *)number = row->cells[0].number;
}

/* Returns 0 if the query fails. */
static gint64 number_of(Database *database, const char *sql)
{
    gint64 number = 0;
    run(database, sql, NULL, take_number, &number);
    return number;
}

/*
 * Gives free pages back to the disk. Moving them takes room in the write-ahead log, so it is done in steps
 * and outside any commit. What a full disk prevents is done after a later commit.
 */
static void shrink(Database *database)
{
    gint64 before = G_MAXINT64, spare;
    while ((spare = number_of(database, "PRAGMA freelist_count")) > SPARE_PAGES && spare < before) {
        execute(database, "PRAGMA incremental_vacuum(2048)");
        execute(database, "PRAGMA wal_checkpoint(TRUNCATE)");
        before = spare;
    }
}

static bool is_same_file(const char *path, const struct stat *known, struct stat *now)
{
    return stat(path, now) == 0 && now->st_ino == known->st_ino && now->st_dev == known->st_dev;
}

/* Writes to an open file succeed though its name is gone. `cp` replaces a file by writing into it. */
static int check_in_place(Database *database, bool may_have_changed)
{
    struct stat file, wal;
    if (!is_same_file(database->path, &database->file, &file) ||
        !is_same_file(database->wal_path, &database->wal, &wal) ||
        (!may_have_changed && memcmp(&file.st_mtim, &database->file.st_mtim, sizeof file.st_mtim) != 0))
        return fail_with(database,
                         "it was deleted or replaced under this mount; copy out the drafts that you "
                         "need, and mount again");
    database->file = file;
    return 0;
}

int database_begin(Database *database)
{
    int error = check_in_place(database, false);
    return error ? error : database_run(database, "BEGIN", NULL, NULL, NULL);
}

/* Content goes only at the end, since a transaction may remove its last file and then add another. */
int database_commit(Database *database)
{
    static const char *const steps[] = {
        ("DELETE FROM contents WHERE digest IN released"
         "  AND NOT EXISTS (SELECT 1 FROM files WHERE files.digest = contents.digest)"),
        "DELETE FROM released WHERE true", /* without a WHERE, SQLite rewrites even an empty table */
        "COMMIT",
    };
    int error = 0;

    for (size_t i = 0; !error && i < G_N_ELEMENTS(steps); i++)
        error = database_run(database, steps[i], NULL, NULL, NULL);
    if (!error)
        shrink(database);
    int moved = check_in_place(database, true);
    return moved ? moved : error;
}

const char *database_error(Database *database)
{
    return database->error;
}

static void disconnect(Database *database)
{
    for (sqlite3_stmt *each; database->sqlite && (each = sqlite3_next_stmt(database->sqlite, NULL));)
        sqlite3_finalize(each);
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
    g_free(database->wal_path);
    g_free(database->check_request);
    g_free(database->error);
    g_free(database);
}

/* The SQL function sha256(), in hexadecimal; NULL for NULL. */
static void sql_sha256(sqlite3_context *context, int count, sqlite3_value **values)
{
    const guchar *data = sqlite3_value_blob(values[0]);
    if (sqlite3_value_type(values[0]) != SQLITE_NULL)
        sqlite3_result_text(
            context, g_compute_checksum_for_data(G_CHECKSUM_SHA256, data, sqlite3_value_bytes(values[0])), -1,
            g_free);
}

/* Opens the file and looks for damage, changing nothing. Returns SQLite's code. */
static int inspect(Database *database, gint64 *format)
{
    struct stat file = {0}, wal;
    stat(database->path, &file);
    /* sqlite3_open() deletes the write-ahead log of an empty file, and with it all that is left. */
    if (file.st_size == 0 && stat(database->wal_path, &wal) == 0 && wal.st_size > 0)
        return SQLITE_CORRUPT;

    int code = sqlite3_open_v2(database->path, &database->sqlite, SQLITE_OPEN_READWRITE, NULL);
    if (code != SQLITE_OK)
        return code;
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    /* With an exclusive lock the write-ahead log needs no shared memory, which NFS does not have. */
    code = execute(database, "PRAGMA locking_mode = EXCLUSIVE");
    if (code == SQLITE_OK)
        code = run(database, "PRAGMA user_version", NULL, take_number, format);
    if (code != SQLITE_OK || *format > FORMAT)
        return code;

    static const gint64 tables_of_format[FORMAT + 1] = {0, 5, 7};
    gint64 tables = 0, faults = 0;
    code =
        run(database, "SELECT count(*) FROM sqlite_master WHERE type = 'table'", NULL, take_number, &tables);
    if (code == SQLITE_OK && (*format > 0 ? tables < tables_of_format[*format] : *format || tables))
        return SQLITE_CORRUPT;
    if (code == SQLITE_OK && *format &&
        (file.st_size < ALWAYS_CHECKED_SIZE || access(database->check_request, F_OK) == 0))
        code = run(database,
                   "SELECT (SELECT count(*) FROM pragma_quick_check WHERE quick_check != 'ok')"
                   "     + (SELECT count(*) FROM jobs WHERE NOT json_valid(doc))",
                   NULL, take_number, &faults);
    return faults ? SQLITE_CORRUPT : code;
}

static bool set_aside(Database *database, char **warning)
{
    g_autofree char *aside =
        g_strdup_printf("%s.damaged-%" G_GINT64_FORMAT, database->path, g_get_real_time());
    g_autofree char *wal_aside = g_strconcat(aside, "-wal", NULL);

    disconnect(database);
    if ((rename(database->wal_path, wal_aside) != 0 && errno != ENOENT) || rename(database->path, aside) != 0)
        return false;
    *warning =
        g_strdup_printf("the journal was damaged and is set aside as %s; drafts and directory names stay "
                        "in it, and jobs that Slurm still knows show as NAME-ID",
                        aside);
    return true;
}

/* Writes who holds the lock into it, for describe_holder(). A full disk may prevent that. */
static void name_holder(int lock)
{
    g_autofree char *holder = g_strdup_printf("process %d on %s", getpid(), g_get_host_name());
    if (ftruncate(lock, 0) == 0 && pwrite(lock, holder, strlen(holder), 0) < 0)
        g_debug("cannot write to the lock: %s", g_strerror(errno));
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
        name_holder(database->lock);
    else if (errno == EWOULDBLOCK)
        *error = describe_holder(database->lock, folder);
    else
        *error = g_strdup_printf("cannot use the state folder %s: %s; choose another with -o state=DIR",
                                 folder, g_strerror(errno));
    return result == 0;
}

/* All steps are one transaction, so a crash or a full disk leaves the old format whole. */
static int migrate(Database *database, gint64 format)
{
    int code = execute(database, "BEGIN");
    while (code == SQLITE_OK && format < FORMAT)
        code = execute(database, migrations[format++]);
    return code == SQLITE_OK ? execute(database, "COMMIT") : code;
}

static int configure(Database *database, gint64 format)
{
    sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    sqlite3_create_function(database->sqlite, "sha256", 1, SQLITE_UTF8, NULL, sql_sha256, NULL, NULL);
    /* Setting auto_vacuum writes to the file, which a full disk would refuse at every mount. */
    bool shrinks = number_of(database, "PRAGMA auto_vacuum") != 0;
    int code = shrinks ? SQLITE_OK : execute(database, "PRAGMA auto_vacuum = INCREMENTAL");
    /* Debian's default for secure_delete writes zeros over each freed page, so deleting would need room. */
    if (code == SQLITE_OK)
        code = execute(database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                                 "PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -512;"
                                 "PRAGMA secure_delete = FAST");
    if (code == SQLITE_OK)
        code = migrate(database, format);
    /*
     * A file from format 1 can shrink only once it is rewritten. If that fails, the next mount tries again.
     */
    if (code == SQLITE_OK && format && !shrinks)
        execute(database, "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
    return code;
}

/* On failure, `error` of the database has the cause. */
static bool prepare(Database *database, char **warning)
{
    /* sqlite3_open() would let others read a new file, and opens one that it cannot write without a word. */
    int fd = open(database->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return !fail_with(database, g_strerror(errno));
    close(fd);

    gint64 format = 0;
    int code = inspect(database, &format);
    if (is_damage(database, code) && !*warning && set_aside(database, warning))
        return prepare(database, warning);
    if (code == SQLITE_OK && format > FORMAT) {
        database->error =
            g_strdup_printf("%s: it was written by a newer slurmfs (format %d, and this one reads "
                            "%d); upgrade, or choose another folder with -o state=DIR",
                            database->path, (int)format, FORMAT);
        return false;
    }
    if (code != SQLITE_OK || (code = configure(database, format)) != SQLITE_OK)
        return !fail(database, code);
    unlink(database->check_request);
    stat(database->path, &database->file);
    stat(database->wal_path, &database->wal);
    return true;
}

Database *database_open(const char *folder, char **warning, char **error)
{
    Database *database = g_new0(Database, 1);
    database->lock = -1;
    database->path = g_build_filename(folder, "journal.db", NULL);
    database->wal_path = g_strconcat(database->path, "-wal", NULL);
    database->check_request = g_build_filename(folder, "check-journal", NULL);
    database->statements = g_hash_table_new(g_str_hash, g_str_equal);

    if (take_lock(database, folder, error) && prepare(database, warning))
        return database;
    if (database->error)
        *error = g_strconcat("cannot open the journal ", database->error, NULL);
    database_close(database);
    return NULL;
}
