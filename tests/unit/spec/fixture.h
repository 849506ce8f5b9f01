/* Compiles specs against a scratch folder that is home both here and on "the cluster". */
#pragma once

#include "fs/spec/spec.h"

#include <criterion/criterion.h>

extern SpecInput input;
extern char *home;

void fixture_open(void);
void fixture_close(void);

void put(const char *path, const char *text);
void put_beside(const char *name, guint32 mode, const char *text);
/* The settings of the server `here`, as the inside of a flow map. */
void configure(const char *settings);

Plan *compile_bytes(const char *text, size_t length, char **error);
/* These fail the test unless it is as their name says. */
Plan *compiled(const char *text);
void expect_rejection(const char *text, const char *start);

/* `expected` may write ~ for the home folder, and @ for the staging directory. */
void expect_text(const char *actual, const char *expected);
void expect_part(const char *actual, const char *part);
void expect_words(GStrv actual, const char *expected);

/* Stages the plan and runs its script with real bash. Returns the output, then "=STATUS". */
char *run_plan(const Plan *plan, const char *task);
