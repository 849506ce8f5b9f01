/*
 * The database as the loop sees it: statements are queued, and run in order off the loop. All that was
 * queued in one turn of the loop commits together or not at all. A commit that fails is tried again, with
 * whatever has been queued since. See cache/ready.h for NOT_YET.
 */
#pragma once

#include "cache/journal/database.h"
#include "cache/ready.h"

typedef struct Journal Journal;

/* Takes `database`. */
Journal *journal_new(Database *database, void (*news)(void *data), void *data);
/* Commits what is queued, first. */
void journal_free(Journal *journal);

/* `gather` is called before each commit, to queue what is cheaper to write once than at every change. */
void journal_set_gather(Journal *journal, void (*gather)(void *data), void *data);

/*
 * `types` and the values are as for row_fill(). A statement may replace an uncommitted one with the same
 * `slot` (or NULL), so that a write which does not fit on the disk can be taken back.
 */
void journal_write(Journal *journal, const char *slot, const char *sql, const char *types, ...);

/* Asks for a commit within a moment. */
void journal_soon(Journal *journal);
/*
 * Asks for a commit now. The number that it returns stands for all that was queued or will be gathered by
 * then.
 */
guint64 journal_commit(Journal *journal);
/* 0 once the writes of `commit_seq` are on the disk; -ENOSPC or -EIO while their commit fails. */
int journal_reached(Journal *journal, guint64 commit_seq);
/* Why commits fail, or NULL. */
const char *journal_error(Journal *journal);

/* `rows` is of Row; NULL if the read failed. It sees every write queued before it, unless commits fail. */
typedef void (*JournalRows)(GArray *rows, void *data);
void journal_read(Journal *journal, JournalRows done, void *data, const char *sql, const char *types, ...);

/* Only before the loop runs. Returns false if the read failed. */
bool journal_read_now(Journal *journal, const char *sql, void (*each)(Row *row, void *data), void *data);

/* Small named texts, all held in memory. */
const char *journal_get(Journal *journal, const char *name);
void journal_set(Journal *journal, const char *name, const char *value);
gint64 journal_get_number(Journal *journal, const char *name);
void journal_set_number(Journal *journal, const char *name, gint64 value);
