#include "remote/slurm/ranges.h"

#include "remote/base/fields.h"

#include <string.h>

enum {
    MAX_TASK = 4000000 /* the largest that Slurm can be configured to allow */
};

typedef struct {
    int first, last, step; /* `last` is a member */
} Span;

/* The spans ascend and never interleave. Only append_task() shapes them, so equal sets have equal spans. */
struct Ranges {
    GArray *spans;
};

static Span *span_at(const Ranges *ranges, guint index)
{
    return &g_array_index(ranges->spans, Span, index);
}

static Span *last_span(const Ranges *ranges)
{
    return span_at(ranges, ranges->spans->len - 1);
}

static bool is_beyond(const Ranges *ranges, int task)
{
    return ranges->spans->len == 0 || task > last_span(ranges)->last;
}

/* The first span with a member at or above `task`, or NULL. */
static const Span *span_from(const Ranges *ranges, gint64 task)
{
    guint count = ranges ? ranges->spans->len : 0, low = 0, high = count;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (span_at(ranges, middle)->last < task)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? span_at(ranges, low) : NULL;
}

static void append_task(Ranges *ranges, int task)
{
    Span next = {task, task, 1};
    if (ranges->spans->len > 0) {
        Span *span = last_span(ranges);
        int gap = task - span->last;
        if (span->first == span->last || span->step == gap) {
            *span = (Span){span->first, task, gap};
            return;
        }
        /* Two members a gap apart are no pattern yet: 1,3,4 continues as 1,3-4. */
        if (span->step > 1 && span->last - span->first == span->step) {
            next = (Span){span->last, task, gap};
            *span = (Span){span->first, span->first, 1};
        }
    }
    g_array_append_val(ranges->spans, next);
}

/* Appends first, first + step, ... up to `limit`, and returns the last of them. */
static int append_run(Ranges *ranges, int first, int limit, int step)
{
    int steps = (limit - first) / step;
    /* After three members the last span has this step, and can be stretched. */
    for (int i = 0; i <= MIN(steps, 2); i++)
        append_task(ranges, first + i * step);
    return last_span(ranges)->last = first + steps * step;
}

/* Appends the members of `source` from `task` on, within its span and below `stop` (-1: no stop). */
static int append_until(Ranges *ranges, const Ranges *source, int task, int stop)
{
    const Span *span = span_from(source, task);
    if (!span)
        return task;
    return append_run(ranges, task, stop < 0 ? span->last : MIN(span->last, stop - 1), span->step);
}

static void replace_with(Ranges *ranges, Ranges *result)
{
    GArray *old = ranges->spans;
    ranges->spans = result->spans;
    result->spans = old;
    ranges_free(result);
}

Ranges *ranges_new(void)
{
    Ranges *ranges = g_new(Ranges, 1);
    ranges->spans = g_array_new(false, false, sizeof(Span));
    return ranges;
}

Ranges *ranges_copy(const Ranges *ranges)
{
    Ranges *copy = ranges_new();
    if (ranges)
        g_array_append_vals(copy->spans, ranges->spans->data, ranges->spans->len);
    return copy;
}

void ranges_free(Ranges *ranges)
{
    if (!ranges)
        return;
    g_array_unref(ranges->spans);
    g_free(ranges);
}

static void add_run(Ranges *ranges, Span run)
{
    if (is_beyond(ranges, run.first)) {
        append_run(ranges, run.first, run.last, run.step);
        return;
    }
    g_autoptr(Ranges) other = ranges_new();
    append_run(other, run.first, run.last, run.step);
    ranges_unite(ranges, other);
}

void ranges_add(Ranges *ranges, int task)
{
    if (task >= 0)
        add_run(ranges, (Span){task, task, 1});
}

void ranges_unite(Ranges *ranges, const Ranges *other)
{
    Ranges *result = ranges_new();
    for (int done = -1;;) {
        int ours = ranges_next(ranges, done), theirs = ranges_next(other, done);
        if (ours < 0 && theirs < 0)
            break;
        if (ours == theirs) {
            const Span *a = span_from(ranges, ours), *b = span_from(other, ours);
            done = append_run(result, ours, a->step == b->step ? MIN(a->last, b->last) : ours, a->step);
        } else if (theirs < 0 || (ours >= 0 && ours < theirs)) {
            done = append_until(result, ranges, ours, theirs);
        } else {
            done = append_until(result, other, theirs, ours);
        }
    }
    replace_with(ranges, result);
}

void ranges_subtract(Ranges *ranges, const Ranges *other)
{
    Ranges *result = ranges_new();
    for (int task = -1; (task = ranges_next(ranges, task)) >= 0;) {
        int stop = ranges_next(other, task - 1);
        if (stop != task)
            task = append_until(result, ranges, task, stop);
        else if (span_from(other, task)->step == 1)
            task = span_from(other, task)->last;
    }
    replace_with(ranges, result);
}

int ranges_next(const Ranges *ranges, int task)
{
    const Span *span = span_from(ranges, (gint64)task + 1);
    if (!span)
        return -1;
    return task < span->first ? span->first : task + span->step - (task - span->first) % span->step;
}

bool ranges_has(const Ranges *ranges, int task)
{
    return task >= 0 && ranges_next(ranges, task - 1) == task;
}

int ranges_last(const Ranges *ranges)
{
    return ranges && ranges->spans->len ? last_span(ranges)->last : -1;
}

static guint span_count(const Span *span)
{
    return (guint)((span->last - span->first) / span->step) + 1;
}

guint ranges_count(const Ranges *ranges)
{
    return ranges_count_below(ranges, G_MAXINT);
}

guint ranges_count_below(const Ranges *ranges, int task)
{
    guint count = 0;
    for (guint i = 0; ranges && i < ranges->spans->len && span_at(ranges, i)->first < task; i++) {
        Span span = *span_at(ranges, i);
        span.last = MIN(span.last, task - 1);
        count += span_count(&span);
    }
    return count;
}

Ranges *ranges_slice(const Ranges *ranges, guint64 skip, guint count)
{
    Ranges *slice = ranges_new();
    for (guint i = 0; count && ranges && i < ranges->spans->len; i++) {
        const Span *span = span_at(ranges, i);
        guint skipped = MIN(skip, span_count(span)), taken = MIN(count, span_count(span) - skipped);
        int first = span->first + (int)skipped * span->step;
        if (taken)
            append_run(slice, first, first + (int)(taken - 1) * span->step, span->step);
        skip -= skipped;
        count -= taken;
    }
    return slice;
}

static bool take_char(const char **text, char wanted)
{
    if (**text != wanted)
        return false;
    ++*text;
    return true;
}

static bool take_number(const char **text, int *number)
{
    if (!g_ascii_isdigit(**text))
        return false;
    for (*number = 0; g_ascii_isdigit(**text); ++*text) {
        *number = *number * 10 + (**text - '0');
        if (*number > MAX_TASK)
            return false;
    }
    return true;
}

static bool take_run(const char **text, Span *run)
{
    if (!take_number(text, &run->first))
        return false;
    run->last = run->first;
    run->step = 1;
    if (!take_char(text, '-'))
        return true;
    if (!take_number(text, &run->last) || run->last < run->first)
        return false;
    return !take_char(text, ':') || (take_number(text, &run->step) && run->step > 0);
}

Ranges *ranges_parse(const char *text)
{
    if (!text)
        return NULL;
    g_autoptr(Ranges) ranges = ranges_new();
    bool bracketed = take_char(&text, '[');
    do {
        Span run;
        if (!take_run(&text, &run))
            return NULL;
        add_run(ranges, run);
    } while (take_char(&text, ','));

    if (take_char(&text, '%')) {
        if (!g_ascii_isdigit(*text))
            return NULL;
        text += strspn(text, "0123456789");
    }
    if ((bracketed && !take_char(&text, ']')) || *text)
        return NULL;
    return g_steal_pointer(&ranges);
}

char *ranges_format(const Ranges *ranges)
{
    GString *out = g_string_new(NULL);
    for (guint i = 0; ranges && i < ranges->spans->len; i++) {
        const Span *span = span_at(ranges, i);
        g_string_append_printf(out, i ? ",%d" : "%d", span->first);
        if (span->first == span->last)
            continue;
        if (span->step == 1)
            g_string_append_printf(out, "-%d", span->last);
        else if (span->last - span->first == span->step)
            g_string_append_printf(out, ",%d", span->last);
        else
            g_string_append_printf(out, "-%d:%d", span->last, span->step);
    }
    return g_string_free(out, false);
}

static json_t *ranges_store(const void *ranges)
{
    g_autofree char *text = ranges_format(ranges);
    return json_string(text);
}

static void *ranges_load(const json_t *json)
{
    const char *text = json_string_value(json);
    return text && *text ? ranges_parse(text) : ranges_new();
}

const FieldType ranges_type = {(GDestroyNotify)ranges_free, .store = ranges_store, .load = ranges_load};
