/* What `run` does while its job lives: it shows the state and the logs, and cancels at Ctrl-C. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* A file in `folder`, without its last newline; or NULL, with errno. */
char *run_read_file(const char *folder, const char *name);
/* Its info.json, or NULL. */
json_t *run_read_info(const char *folder);
/* Returns 0 or an errno, also of close(). */
int run_write_file(const char *folder, const char *name, const char *text);

/* From now on Ctrl-C cancels the job in `folder` of the mount's jobs/, and changes of its state are told. */
void run_attend(const char *mountpoint, const char *folder);
/* The job has an id, and `folder` leads to it wherever it goes. */
void run_attend_id(const char *folder);
/* Nothing more is told, and Ctrl-C is left to other programs. */
void run_stop_attending(void);
bool run_was_interrupted(void);

/* Copies the logs until `wait` has returned, and then the rest of them. Returns what `wait` said, or NULL. */
char *run_follow(const char *folder, bool with_logs);
