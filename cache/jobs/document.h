/*
 * A job as the journal stores it: one JSON document, without its plan, its tasks' own rows and its files.
 * Pure.
 */
#pragma once

#include "cache/jobs/job.h"

/* `more` adds what other modules keep in the document, or takes that out. */
char *document_write(const Job *job, void (*more)(const Job *job, json_t *document));
/* NULL if `text` is no such document. */
Job *document_read(GBytes *text, GBytes *plan, void (*more)(Job *job, const json_t *document));

/* For a plan or a row. */
char *document_write_value(const FieldType *type, const void *value);
void *document_read_value(const FieldType *type, GBytes *text);
