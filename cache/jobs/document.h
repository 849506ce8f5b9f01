/* A job as the journal stores it: one JSON document, without its tasks' own rows and its files. Pure. */
#pragma once

#include "cache/jobs/job.h"

/* `more` adds what other modules keep in the document, or takes that out. */
char *document_write(const Job *job, void (*more)(const Job *job, json_t *document));
/* NULL if `text` is no such document. */
Job *document_read(GBytes *text, void (*more)(Job *job, const json_t *document));

char *document_write_task(const Record *record);
Record *document_read_task(GBytes *text);
