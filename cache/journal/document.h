/* A job as the journal stores it: one JSON document, without its tasks' own rows and its files. Pure. */
#pragma once

#include "cache/job.h"

char *document_write(const Job *job);
/* NULL if `text` is no such document. */
Job *document_read(GBytes *text);

char *document_write_task(const Record *record);
Record *document_read_task(GBytes *text);
