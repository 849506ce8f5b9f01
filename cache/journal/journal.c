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

/* What the worker does in one go: it commits the writes together, and then runs the reads. */
typedef struct {
    GQueue writes, reads; /* of Statement */
    guint64 commit_seq;
    int error;
} Batch;

struct Journal {
    Database *database; /* the worker's while `busy`, as `running` is */
    Batch next, running;
    GHashTable *meta;
    guint64 committed, failed; /* the last commit_seq that succeeded, and that failed */
    int error;
    char *message;
    bool busy;
    bool wanted, urgent; /* the next batch is to start soon, or at once */
    guint timer;
    void (*news)(void *data), (*gather)(void *data);
    void *news_data, *gather_data;
};

static void statement_free(void *data)
{
    Statement *statement = data;
    row_clear(&statement->values);
    g_clear_pointer(&statement->rows, g_array_unref);
    g_free(statement->slot);
    g_slice_free(Statement, statement);
}

static void keep_row(Row *row, void *rows)
{
    g_array_append_vals(rows, row, 1);
    *row = (Row){0};
}

static int commit(Database *database, const GQueue *writes)
{
    int error = database_begin(database);
    for (GList *link = writes->head; !error && link; link = link->next) {
        Statement *write = link->data;
        error = database_run(database, write->sql, &write->values, NULL, NULL);
    }
    return error ? error : database_commit(database);
}

static void batch_run(void *data)
{
    Journal *journal = data;
    Batch *batch = &journal->running;

    if (batch->writes.length)
        batch->error = commit(journal->database, &batch->writes);
    for (GList *link = batch->reads.head; link; link = link->next) {
        Statement *read = link->data;
        read->rows = g_array_new(FALSE, FALSE, sizeof(Row));
        g_array_set_clear_func(read->rows, (GDestroyNotify)row_clear);
        if (database_run(journal->database, read->sql, &read->values, keep_row, read->rows))
            g_clear_pointer(&read->rows, g_array_unref);
    }
}

static void schedule(Journal *journal);

static void batch_done(void *data, bool late)
{
    Journal *journal = data;
    Batch *batch = &journal->running;

    journal->error = batch->error;
    text_set(&journal->message, batch->error ? database_error(journal->database) : NULL);
    if (batch->error) {
        while (batch->writes.length)
            g_queue_push_head(&journal->next.writes, g_queue_pop_tail(&batch->writes));
        journal->failed = batch->commit_seq;
        journal->wanted = true;
    } else {
        journal->committed = batch->commit_seq;
    }
    g_queue_clear_full(&batch->writes, statement_free);
    for (Statement *read; (read = g_queue_pop_head(&batch->reads)); statement_free(read))
        read->done(read->rows, read->data);
    journal->busy = false;
    schedule(journal);
    journal->news(journal->news_data);
}

/* Moves the writes to `kept`, in order, but only the last of each slot. */
static void drop_replaced(GQueue *writes, GQueue *kept)
{
    g_autoptr(GHashTable) slots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (Statement *write; (write = g_queue_pop_tail(writes));) {
        if (!write->slot || g_hash_table_add(slots, g_strdup(write->slot)))
            g_queue_push_head(kept, write);
        else
            statement_free(write);
    }
}

static gboolean start_batch(void *data)
{
    Journal *journal = data;
    journal->timer = 0;
    journal->busy = true;
    if (journal->gather)
        journal->gather(journal->gather_data);
    journal->running = (Batch){.reads = journal->next.reads, .commit_seq = journal->next.commit_seq++};
    g_queue_init(&journal->next.reads);
    drop_replaced(&journal->next.writes, &journal->running.writes);
    journal->wanted = journal->urgent = false;
    work_start(batch_run, batch_done, NULL, journal, 0);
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
    return journal->next.commit_seq;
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
    Statement write = {.slot = g_strdup(slot), .sql = sql};
    va_list values;
    va_start(values, types);
    row_fill(&write.values, types, values);
    va_end(values);
    g_queue_push_tail(&journal->next.writes, g_slice_dup(Statement, &write));
    journal_soon(journal);
}

void journal_read(Journal *journal, JournalRows done, void *data, const char *sql, const char *types, ...)
{
    Statement read = {.sql = sql, .done = done, .data = data};
    va_list values;
    va_start(values, types);
    row_fill(&read.values, types, values);
    va_end(values);
    g_queue_push_tail(&journal->next.reads, g_slice_dup(Statement, &read));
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
    Journal *journal = g_new(Journal, 1);
    *journal = (Journal){.database = database, .next.commit_seq = 1, .news = news, .news_data = data};
    journal->meta = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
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
    g_queue_clear_full(&journal->next.writes, statement_free);
    g_hash_table_unref(journal->meta);
    g_free(journal->message);
    g_free(journal);
}
