/* The points of a sweep, from a map, a list of maps or a sheet. */
#pragma once

#include "cache/jobs/plan.h"
#include "fs/config/document.h"

/* What is being read. Each function returns false with `*error` set. */
typedef struct {
    GPtrArray *names;        /* of char * */
    GPtrArray *columns;      /* for each name, an array of its values */
    bool in_rows;            /* a point is a row of the columns, and not a combination */
    GHashTable *by_variable; /* to its name */
    bool is_grid;
    char **error;
} Points;

Points points_new(char **error);
void points_clear(Points *points);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Points, points_clear)

/* `place` is for the message. */
bool points_add_name(Points *points, const char *name, const DocNode *place);
bool points_add_value(Points *points, guint column, const char *value, const DocNode *place);
/* A map of one point's values. The first gives the names. */
bool points_add_map(Points *points, const DocNode *map, const DocNode *place);
/* A `sweep` that is a map or a list. */
bool points_read(Points *points, const DocNode *sweep);

/* The name as a variable: `model.lr` gives model_lr. */
char *points_variable(const char *name);
/* Whether bash refuses to set it. */
bool points_is_fixed_variable(const char *variable);
