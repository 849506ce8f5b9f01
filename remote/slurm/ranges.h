/* A set of array task numbers, kept as ranges: 0-99999 or 0-99999:2 costs no more than one task. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Ranges Ranges;

Ranges *ranges_new(void);
/* Slurm's syntax, "1,3,10-20:2%4", with or without brackets; the throttle is dropped. NULL if malformed. */
Ranges *ranges_parse(const char *text);
Ranges *ranges_copy(const Ranges *ranges);
void ranges_free(Ranges *ranges);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ranges, ranges_free)

/* Cheap in ascending order. */
void ranges_add(Ranges *ranges, int task);
void ranges_unite(Ranges *ranges, const Ranges *other);
void ranges_subtract(Ranges *ranges, const Ranges *other);

/* These take NULL for the empty set. */
bool ranges_has(const Ranges *ranges, int task);
guint ranges_count(const Ranges *ranges);
/* The least member above `task`, or -1: for (int n = -1; (n = ranges_next(r, n)) >= 0;) */
int ranges_next(const Ranges *ranges, int task);
/* -1 if there is none. */
int ranges_last(const Ranges *ranges);
guint ranges_count_below(const Ranges *ranges, int task);
/* At most `count` members, after the first `skip`. */
Ranges *ranges_slice(const Ranges *ranges, guint64 skip, guint count);
/* As --array takes it. */
char *ranges_format(const Ranges *ranges);

extern const struct FieldType ranges_type;
