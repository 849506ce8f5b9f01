/* One name of a Series as points, and as an SVG path. */
#pragma once

#include "fs/views/series.h"

typedef struct {
    double x, y; /* `y` may be no finite number */
    int task;
    const char *source;
} CurvePoint;

typedef struct {
    GArray *points;   /* of CurvePoint, in the order of the rows */
    const char *axis; /* the name that `x` is; NULL if it counts the rows */
    double x_min, x_max, y_min, y_max;
    bool logarithmic; /* then `y_min` and `y_max` are powers of ten */
} Curve;

Curve curve_of(const Series *series, const char *name);
void curve_clear(Curve *curve);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Curve, curve_clear)

/* Where a value lies between the bounds, from 0 to 1. */
double curve_x(const Curve *curve, double x);
double curve_y(const Curve *curve, double y);
/* How many points from `first` on belong to one line. */
guint curve_line_length(const Curve *curve, guint first);

typedef struct {
    int width, height;
    guint most; /* about how many points a path may have; the highest and lowest of each stretch are kept */
} CurveBox;

/* The `d` of a path for the line that starts at `first`. It has a gap where a value is not finite. */
void curve_append_path(GString *out, const Curve *curve, guint first, CurveBox box);
