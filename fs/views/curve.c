#include "fs/views/curve.h"

#include <math.h>

static double number_in(const SeriesRow *row, const char *name, bool *found)
{
    g_autofree char *text = series_value(row, name);
    *found = text != NULL;
    return text ? g_ascii_strtod(text, NULL) : NAN;
}

/* Whether `axis` is there with each value of `name`, and rises along each line. A step within an epoch does
 * not. */
static bool is_axis(const Series *series, const char *name, const char *axis)
{
    const SeriesRow *previous = NULL;
    double before = 0;
    guint pairs = 0, rises = 0;
    bool found = false;

    for (guint i = 0; i < series->rows->len; i++) {
        const SeriesRow *row = &g_array_index(series->rows, SeriesRow, i);
        if (!g_strv_contains((const char *const *)row->names, name))
            continue;
        double x = number_in(row, axis, &found);
        if (!isfinite(x))
            return false;
        if (previous && previous->task == row->task && previous->source == row->source) {
            pairs++;
            rises += x > before;
            if (x < before)
                return false;
        }
        previous = row;
        before = x;
    }
    return 2 * rises >= pairs;
}

static void set_bounds(Curve *curve)
{
    for (guint i = 0; i < curve->points->len; i++) {
        const CurvePoint *point = &g_array_index(curve->points, CurvePoint, i);
        curve->x_min = fmin(curve->x_min, point->x);
        curve->x_max = fmax(curve->x_max, point->x);
        curve->y_min = isfinite(point->y) ? fmin(curve->y_min, point->y) : curve->y_min;
        curve->y_max = isfinite(point->y) ? fmax(curve->y_max, point->y) : curve->y_max;
    }
    if (curve->y_min > curve->y_max)
        curve->y_min = curve->y_max = 0;
    curve->logarithmic = curve->y_min > 0 && curve->y_max > 300 * curve->y_min;
    if (curve->logarithmic) {
        curve->y_min = log10(curve->y_min);
        curve->y_max = log10(curve->y_max);
    }
}

Curve curve_of(const Series *series, const char *name)
{
    Curve curve = {
        g_array_new(FALSE, FALSE, sizeof(CurvePoint)), NULL, INFINITY, -INFINITY, INFINITY, -INFINITY};

    for (guint i = 0; !curve.axis && i < series->names->len; i++) {
        const char *axis = series->names->pdata[i];
        if (series_is_counter(axis) && !g_str_equal(axis, name) && is_axis(series, name, axis))
            curve.axis = axis;
    }
    for (guint i = 0; i < series->rows->len; i++) {
        const SeriesRow *row = &g_array_index(series->rows, SeriesRow, i);
        bool found = false, ignored = false;
        CurvePoint point = {(double)row->line, number_in(row, name, &found), row->task, row->source};
        if (found && curve.axis)
            point.x = number_in(row, curve.axis, &ignored);
        if (found)
            g_array_append_val(curve.points, point);
    }
    set_bounds(&curve);
    return curve;
}

void curve_clear(Curve *curve)
{
    g_array_unref(curve->points);
}

/* Halves, since the distance between two finite numbers may not be one. */
static double share(double value, double min, double max)
{
    double span = max / 2 - min / 2;
    return span > 0 ? CLAMP((value / 2 - min / 2) / span, 0, 1) : 0.5;
}

double curve_x(const Curve *curve, double x)
{
    return share(x, curve->x_min, curve->x_max);
}

double curve_y(const Curve *curve, double y)
{
    return share(curve->logarithmic ? log10(y) : y, curve->y_min, curve->y_max);
}

guint curve_line_length(const Curve *curve, guint first)
{
    const CurvePoint *points = &g_array_index(curve->points, CurvePoint, first);
    guint length = 1;
    while (first + length < curve->points->len && points[length].task == points->task &&
           points[length].source == points->source)
        length++;
    return length;
}

/* In tenths, as whole numbers, which no locale writes differently. A line of one point shows as a dot. */
static void append_point(GString *out, const Curve *curve, const CurvePoint *point, CurveBox box, bool starts)
{
    int x = (int)(curve_x(curve, point->x) * box.width * 10),
        y = (int)((1 - curve_y(curve, point->y)) * box.height * 10);
    g_string_append_printf(out, "%c%d.%d %d.%d%s", starts ? 'M' : 'L', x / 10, x % 10, y / 10, y % 10,
                           starts ? "h0" : "");
}

void curve_append_path(GString *out, const Curve *curve, guint first, CurveBox box)
{
    const CurvePoint *points = &g_array_index(curve->points, CurvePoint, first);
    guint length = curve_line_length(curve, first), stretch = 2 * length / MAX(box.most, 2) + 1;
    bool starts = true;

    for (guint start = 0; start < length;) {
        guint end = start, low = start, high = start;
        for (; end < MIN(start + stretch, length) && isfinite(points[end].y); end++) {
            low = points[end].y < points[low].y ? end : low;
            high = points[end].y > points[high].y ? end : high;
        }
        guint shown[] = {starts ? start : MIN(low, high), MIN(low, high), MAX(low, high),
                         end == length ? end - 1 : MAX(low, high)};
        for (size_t i = 0; end > start && i < G_N_ELEMENTS(shown); i++)
            if (!i || shown[i] != shown[i - 1])
                append_point(out, curve, &points[shown[i]], box, starts && !i);
        starts = end < length && !isfinite(points[end].y);
        start = end + starts;
    }
}
