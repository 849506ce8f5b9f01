/* What is left to do once a job has ended, or its submission is lost. */
#pragma once

#include "cache/outbox/queue.h"

void cleanup_remove_secrets(OutboxEntry *entry);
/* A job whose image could not be imported is cancelled before it starts, so it has no log to say why. */
void cleanup_report_import(OutboxEntry *entry);
/* Stops looking for a lost submission in Slurm's records once it can no longer turn up there. */
void cleanup_end_search(OutboxEntry *entry);
