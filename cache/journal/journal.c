#include "cache/journal/journal.h"

#include "remote/base/text.h"
#include "remote/base/work.h"

enum {
    SOON_MS = 50,
    RETRY_MS = 1000,
};

typedef struct {
    char *slot;
    const char *sql;
    Row values;
    JournalRows done;
    void *data;
    GArray *rows;
} Statement;

/* What one turn of the worker does: it commits the writes together, and then runs the reads. */
typedef struct {
    Journal *journal;
    guint64 commit_seq;
    GPtrArray *writes, *reads;
    int error;
    char *message;
} Batch;

struct Journal {
    Database *database; /* the worker's while `busy` */
    GPtrArray *writes, *reads;
    GHashTable *meta;
    guint64 next_seq, committed, failed; /* of the next batch, and the last that succeeded and failed */
    int error;
    char *message;
    bool busy;           /* a batch is running */
    bool wanted, urgent; /* another is to follow: soon, or at once */
    guint timer;
    void (*news)(void *data), (*gather)(void *data);
    void *news_data, *gather_data;
};

static void statement_free(void *data)
{
    Statement *statement = data;
    if (!statement)
        return;
    row_clear(&statement->values);
    g_clear_pointer(&statement->rows, g_array_unref);
    g_free(statement->slot);
    g_free(statement);
}

static GPtrArray *statements_new(void)
{
    return g_ptr_array_new_with_free_func(statement_free);
}

static void batch_free(void *data)
{
    Batch *batch = data;
    g_clear_pointer(&batch->writes, g_ptr_array_unref);
    g_ptr_array_unref(batch->reads);
    g_free(batch->message);
    g_free(batch);
}

static void keep_row(Row *row, void *rows)
{
    g_array_append_vals(rows, row, 1);
    *row = (Row){0};
}

static int commit(Database *database, GPtrArray *writes)
{
    int error = database_begin(database);
    for (guint i = 0; !error && i < writes->len; i++) {
        Statement *write = writes->pdata[i];
        error = database_run(database, write->sql, &write->values, NULL, NULL);
    }
    return error ? error : database_commit(database);
}

static void batch_run(void *data)
{
    Batch *batch = data;
    Database *database = batch->journal->database;

    if (batch->writes->len && (batch->error = commit(database, batch->writes)))
        batch->message = g_strdup(database_error(database));
    for (guint i = 0; i < batch->reads->len; i++) {
        Statement *read = batch->reads->pdata[i];
        read->rows = g_array_new(FALSE, FALSE, sizeof(Row));
        g_array_set_clear_func(read->rows, (GDestroyNotify)row_clear);
        if (database_run(database, read->sql, &read->values, keep_row, read->rows))
            g_clear_pointer(&read->rows, g_array_unref);
    }
}

/* Keeps the last statement of each slot, in order. */
static GPtrArray *drop_replaced(GPtrArray *writes)
{
    g_autoptr(GHashTable) last = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *kept = statements_new();

    for (guint i = 0; i < writes->len; i++) {
        Statement *write = writes->pdata[i];
        if (write->slot)
            g_hash_table_insert(last, write->slot, write);
    }
    for (guint i = 0; i < writes->len; i++) {
        Statement *write = writes->pdata[i];
        if (!write->slot || g_hash_table_lookup(last, write->slot) == write)
            g_ptr_array_add(kept, g_steal_pointer(&writes->pdata[i]));
    }
    g_clear_pointer(&last, g_hash_table_unref);
    g_ptr_array_unref(writes);
    return kept;
}

static Batch *batch_take(Journal *journal)
{
    if (journal->gather)
        journal->gather(journal->gather_data);
    Batch *batch = g_new0(Batch, 1);
    batch->journal = journal;
    batch->commit_seq = journal->next_seq++;
    batch->writes = drop_replaced(journal->writes);
    batch->reads = journal->reads;
    journal->writes = statements_new();
    journal->reads = statements_new();
    journal->wanted = journal->urgent = false;
    return batch;
}

static void schedule(Journal *journal);

static void batch_done(void *data, bool late)
{
    Batch *batch = data;
    Journal *journal = batch->journal;

    journal->error = batch->error;
    text_set(&journal->message, batch->message);
    if (batch->error) {
        g_ptr_array_extend_and_steal(batch->writes, journal->writes);
        journal->writes = g_steal_pointer(&batch->writes);
        journal->failed = batch->commit_seq;
        journal->wanted = true;
    } else {
        journal->committed = batch->commit_seq;
    }
    for (guint i = 0; i < batch->reads->len; i++) {
        Statement *read = batch->reads->pdata[i];
        read->done(read->rows, read->data);
    }
    journal->busy = false;
    schedule(journal);
    journal->news(journal->news_data);
}

static gboolean start_batch(void *data)
{
    Journal *journal = data;
    journal->timer = 0;
    journal->busy = true;
    work_start(batch_run, batch_done, batch_free, batch_take(journal), 0);
    return G_SOURCE_REMOVE;
}

static void schedule(Journal *journal)
{
    if (journal->busy || journal->timer || !journal->wanted)
        return;
    guint delay = journal->urgent ? 0 : journal->error ? RETRY_MS : SOON_MS;
    journal->timer = clock_timer(delay, start_batch, journal);
}

void journal_soon(Journal *journal)
{
    journal->wanted = true;
    schedule(journal);
}

guint64 journal_commit(Journal *journal)
{
    if (!journal->urgent)
        g_clear_handle_id(&journal->timer, g_source_remove);
    journal->urgent = true;
    journal_soon(journal);
    return journal->next_seq;
}

int journal_reached(Journal *journal, guint64 commit_seq)
{
    if (journal->committed >= commit_seq)
        return 0;
    return journal->failed >= commit_seq ? journal->error : NOT_YET;
}

const char *journal_error(Journal *journal)
{
    return journal->message;
}

void journal_write(Journal *journal, const char *slot, const char *sql, const char *types, ...)
{
    Statement *write = g_new0(Statement, 1);
    va_list values;
    va_start(values, types);
    row_fill(&write->values, types, values);
    va_end(values);
    write->slot = g_strdup(slot);
    write->sql = sql;
    g_ptr_array_add(journal->writes, write);
    journal_soon(journal);
}

void journal_read(Journal *journal, JournalRows done, void *data, const char *sql, const char *types, ...)
{
    Statement *read = g_new0(Statement, 1);
    va_list values;
    va_start(values, types);
    row_fill(&read->values, types, values);
    va_end(values);
    read->sql = sql;
    read->done = done;
    read->data = data;
    g_ptr_array_add(journal->reads, read);
    journal_commit(journal);
}

bool journal_read_now(Journal *journal, const char *sql, void (*each)(Row *row, void *data), void *data)
{
    if (database_run(journal->database, sql, NULL, each, data) == 0)
        return true;
    text_set(&journal->message, database_error(journal->database));
    return false;
}

const char *journal_get(Journal *journal, const char *name)
{
    return g_hash_table_lookup(journal->meta, name);
}

void journal_set(Journal *journal, const char *name, const char *value)
{
    if (!value || g_strcmp0(journal_get(journal, name), value) == 0)
        return;
    g_hash_table_insert(journal->meta, g_strdup(name), g_strdup(value));
    journal_write(journal, name, "REPLACE INTO meta VALUES(?, ?)", "tt", name, value);
}

gint64 journal_get_number(Journal *journal, const char *name)
{
    const char *text = journal_get(journal, name);
    return text ? g_ascii_strtoll(text, NULL, 10) : 0;
}

void journal_set_number(Journal *journal, const char *name, gint64 value)
{
    g_autofree char *text = g_strdup_printf("%" G_GINT64_FORMAT, value);
    journal_set(journal, name, text);
}

void journal_set_gather(Journal *journal, void (*gather)(void *data), void *data)
{
    journal->gather = gather;
    journal->gather_data = data;
}

static void load_meta(Row *row, void *meta)
{
    g_hash_table_insert(meta, text_from_bytes(row->cells[0].bytes), text_from_bytes(row->cells[1].bytes));
}

Journal *journal_new(Database *database, void (*news)(void *data), void *data)
{
    Journal *journal = g_new0(Journal, 1);
    journal->database = database;
    journal->writes = statements_new();
    journal->reads = statements_new();
    journal->meta = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    journal->next_seq = 1;
    journal->news = news;
    journal->news_data = data;
    journal_read_now(journal, "SELECT name, value FROM meta", load_meta, journal->meta);
    return journal;
}

void journal_free(Journal *journal)
{
    if (!journal)
        return;
    journal_commit(journal);
    while (journal->busy || journal->urgent)
        g_main_context_iteration(NULL, TRUE);
    if (journal->error)
        g_printerr("slurmfs: the last changes are lost: %s\n", journal->message);

    g_clear_handle_id(&journal->timer, g_source_remove);
    database_close(journal->database);
    g_ptr_array_unref(journal->writes);
    g_ptr_array_unref(journal->reads);
    g_hash_table_unref(journal->meta);
    g_free(journal->message);
    g_free(journal);
}
