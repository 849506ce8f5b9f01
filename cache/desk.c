#include "cache/desk.h"

#include "cache/table.h"
#include "remote/base/work.h"

#include <fnmatch.h>
#include <string.h>

/* Stored in the journal. */
typedef enum {
    LAYER_FROZEN = 0,
    LAYER_DESK = 1,
    LAYER_NOTES = 2,
} Layer;

enum {
    SHELVE_ABOVE = 4096
};

static const gint64 shelve_after = 10 * G_TIME_SPAN_SECOND;

static GPtrArray *files_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free);
}

static GPtrArray *layer_files(const Job *job, Layer layer)
{
    return layer == LAYER_FROZEN ? job->files : job->ledger->desk;
}

static StagedFile *file_copy(const StagedFile *file)
{
    return staged_file_new(file->path, file->mode, file->mtime, file->data);
}

/* Where `path` is or would be. */
static guint position(const GPtrArray *files, const char *path)
{
    guint low = 0, high = files->len;
    while (low < high) {
        guint middle = (low + high) / 2;
        if (strcmp(((StagedFile *)files->pdata[middle])->path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static StagedFile *file_at(const GPtrArray *files, guint index, const char *prefix)
{
    StagedFile *file = index < files->len ? files->pdata[index] : NULL;
    return file && g_str_has_prefix(file->path, prefix) ? file : NULL;
}

static StagedFile *find(const GPtrArray *files, const char *path)
{
    StagedFile *file = files ? file_at(files, position(files, path), path) : NULL;
    return file && g_str_equal(file->path, path) ? file : NULL;
}

static char *slot_name(const Job *job, Layer layer, const char *path)
{
    return g_strdup_printf("file %" G_GINT64_FORMAT " %d %s", job->key, layer, path);
}

static void store(Jobs *jobs, const Job *job, Layer layer, const StagedFile *file)
{
    g_autofree char *slot = slot_name(job, layer, file->path);
    if (jobs_by_key(jobs, job->key) == job)
        journal_write(jobs->journal, slot, "REPLACE INTO files VALUES(?, ?, ?, ?, ?, ?)", "iisiib", job->key,
                      (gint64)layer, file->path, (gint64)file->mode, file->mtime, file->data);
}

guint64 desk_file_size(const StagedFile *file)
{
    return file && file->data ? g_bytes_get_size(file->data) + file->shelved : 0;
}

static guint64 size_shown(const Job *job, const char *path)
{
    return desk_file_size(desk_find(job, path));
}

static void put(Jobs *jobs, Job *job, Layer layer, StagedFile *file)
{
    GPtrArray *files = layer_files(job, layer);
    guint index = position(files, file->path);

    store(jobs, job, layer, file);
    job->ledger->desk_size -= size_shown(job, file->path);
    if (find(files, file->path)) {
        staged_file_free(files->pdata[index]);
        files->pdata[index] = file;
    } else {
        g_ptr_array_insert(files, (int)index, file);
    }
    job->ledger->desk_size += size_shown(job, file->path);
}

static void drop_at(Jobs *jobs, Job *job, Layer layer, guint index)
{
    GPtrArray *files = layer_files(job, layer);
    StagedFile *file = files->pdata[index];
    g_autofree char *slot = slot_name(job, layer, file->path);

    journal_write(jobs->journal, slot, "DELETE FROM files WHERE job = ? AND layer = ? AND path = ?", "iis",
                  job->key, (gint64)layer, file->path);
    job->ledger->desk_size -= size_shown(job, file->path);
    g_ptr_array_steal_index(files, index);
    job->ledger->desk_size += size_shown(job, file->path);
    staged_file_free(file);
}

static void drop_layer(Jobs *jobs, Job *job, Layer layer)
{
    for (guint left = job->files ? layer_files(job, layer)->len : 0; left > 0; left--)
        drop_at(jobs, job, layer, left - 1);
}

static void start_empty(Job *job)
{
    job->files = files_new();
    job->ledger->desk = files_new();
    job->ledger->desk_size = 0;
    job->notes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
}

Job *desk_new_draft(Jobs *jobs, const char *dir)
{
    Job *job = job_new();
    job->dir = g_strdup(dir);
    start_empty(job);
    jobs_add(jobs, job);
    return job;
}

static void shelve(Job *job, StagedFile *file, guint64 size)
{
    g_bytes_unref(file->data);
    file->data = g_bytes_new(NULL, 0);
    file->shelved = size;
    job->ledger->shelved = true;
}

void desk_shelve(Jobs *jobs, Job *job)
{
    JobLedger *ledger = job->ledger;
    if (!job->files || job->stage != STAGE_SUBMITTED || ledger->shelved || ledger->loading ||
        journal_error(jobs->journal) || clock_now() - ledger->content_used_at < shelve_after)
        return;
    for (guint i = 0; i < job->files->len; i++) {
        StagedFile *file = job->files->pdata[i];
        if (desk_file_size(file) > SHELVE_ABOVE && !g_str_equal(file->path, SPEC_NAME))
            shelve(job, file, desk_file_size(file));
    }
}

static void unshelved(GArray *rows, void *data)
{
    g_autoptr(Job) job = data;
    JobLedger *ledger = job->ledger;

    for (guint i = 0; rows && i < rows->len; i++) {
        const Cell *cells = g_array_index(rows, Row, i).cells;
        g_autofree char *path = text_from_bytes(cells[0].bytes);
        StagedFile *file = find(job->files, path);
        if (file && file->shelved && cells[1].bytes) {
            g_bytes_unref(file->data);
            file->data = g_bytes_ref(cells[1].bytes);
            file->shelved = 0;
        }
    }
    ledger->loading = ledger->shelved = false;
    for (guint i = 0; i < job->files->len; i++)
        ledger->shelved |= ((StagedFile *)job->files->pdata[i])->shelved > 0;
    ledger->load_failed = ledger->shelved;
    ledger->content_used_at = clock_now();
}

static void loaded(GArray *rows, void *data)
{
    g_autoptr(Job) job = data;
    job->ledger->loading = false;
    job->ledger->load_failed = !rows;
    if (!rows)
        return;

    start_empty(job);
    for (guint i = 0; i < rows->len; i++) {
        const Cell *cells = g_array_index(rows, Row, i).cells;
        g_autofree char *path = text_from_bytes(cells[1].bytes);
        if (cells[0].number == LAYER_NOTES) {
            if (cells[4].bytes)
                g_hash_table_insert(job->notes, g_steal_pointer(&path), g_bytes_ref(cells[4].bytes));
            continue;
        }
        StagedFile *file = staged_file_new(path, cells[2].number, cells[3].number, cells[4].bytes);
        g_ptr_array_add(layer_files(job, cells[0].number), file);
        if ((guint64)cells[5].number > desk_file_size(file))
            shelve(job, file, cells[5].number);
    }
    g_autoptr(GPtrArray) shown = desk_list(job, "");
    for (guint i = 0; i < shown->len; i++)
        job->ledger->desk_size += size_shown(job, ((StagedFile *)shown->pdata[i])->path);
}

int desk_load_names(Jobs *jobs, Job *job)
{
    job->ledger->used_at = clock_now();
    if (job->files)
        return 0;
    if (job->ledger->load_failed)
        return -EIO;
    if (!job->ledger->loading) {
        job->ledger->loading = true;
        journal_read(jobs->journal, loaded, job_ref(job),
                     "SELECT layer, path, mode, mtime, CASE WHEN layer = ? AND length(data) > ? AND "
                     "CAST(path AS TEXT) != '" SPEC_NAME "' THEN NULL ELSE data END, ifnull(length(data), 0) "
                     "FROM files WHERE job = ? ORDER BY layer, path",
                     "iii", (gint64)LAYER_FROZEN,
                     job->stage == STAGE_SUBMITTED ? (gint64)SHELVE_ABOVE : G_MAXINT64, job->key);
    }
    return NOT_YET;
}

int jobs_load(Jobs *jobs, Job *job)
{
    JobLedger *ledger = job->ledger;
    int error = desk_load_names(jobs, job);

    ledger->content_used_at = clock_now();
    if (error || !ledger->shelved)
        return error;
    if (ledger->load_failed)
        return -EIO;
    if (!ledger->loading) {
        ledger->loading = true;
        journal_read(jobs->journal, unshelved, job_ref(job),
                     "SELECT path, data FROM files WHERE job = ? AND layer = ?", "ii", job->key,
                     (gint64)LAYER_FROZEN);
    }
    return NOT_YET;
}

void jobs_keep_note(Jobs *jobs, Job *job, const char *name, GBytes *content)
{
    store(jobs, job, LAYER_NOTES, &(StagedFile){.path = (char *)name, .data = content});
    if (job->notes)
        g_hash_table_insert(job->notes, g_strdup(name), g_bytes_ref(content));
}

void table_erase_files(Jobs *jobs, Job *job)
{
    /* One by one, so that each takes back a write that did not fit on the disk. */
    drop_layer(jobs, job, LAYER_FROZEN);
    drop_layer(jobs, job, LAYER_DESK);
    journal_write(jobs->journal, NULL, "DELETE FROM files WHERE job = ?", "i", job->key);
}

void table_pass_files(Jobs *jobs, Job *from, Job *to)
{
    g_autoptr(GPtrArray) shown = desk_list(from, "");
    start_empty(to);
    for (guint i = 0; i < shown->len; i++)
        put(jobs, to, LAYER_DESK, file_copy(shown->pdata[i]));
    drop_layer(jobs, from, LAYER_DESK);
}

const StagedFile *desk_find(const Job *job, const char *path)
{
    const StagedFile *file = find(job->ledger->desk, path);
    return file ? file : find(job->files, path);
}

GPtrArray *desk_list(const Job *job, const char *folder)
{
    g_autofree char *prefix = g_strconcat(folder, *folder ? "/" : "", NULL);
    GPtrArray *shown = g_ptr_array_new(), *desk = job->ledger->desk;

    for (guint d = position(desk, prefix), f = position(job->files, prefix);;) {
        StagedFile *upper = file_at(desk, d, prefix), *lower = file_at(job->files, f, prefix);
        if (!upper && !lower)
            return shown;
        int order = !upper ? 1 : !lower ? -1 : strcmp(upper->path, lower->path);
        g_ptr_array_add(shown, order <= 0 ? upper : lower);
        d += order <= 0;
        f += order >= 0;
    }
}

bool desk_is_frozen(const Job *job, const char *path)
{
    return find(job->files, path);
}

bool desk_is_litter(const char *path)
{
    static const char *const patterns[] = {".*.sw[a-z]", ".#*", "#*#", "*~", "4913", ".goutputstream-*"};
    const char *slash = strrchr(path, '/');

    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (fnmatch(patterns[i], slash ? slash + 1 : path, 0) == 0)
            return true;
    return false;
}

static bool same_content(const StagedFile *a, const StagedFile *b)
{
    return a && b && (a->data && b->data ? g_bytes_equal(a->data, b->data) : a->data == b->data);
}

bool desk_is_unchanged(const Job *job)
{
    for (guint i = 0; i < job->ledger->desk->len; i++) {
        const StagedFile *file = job->ledger->desk->pdata[i];
        if (!desk_is_litter(file->path) && !same_content(file, find(job->files, file->path)))
            return false;
    }
    return true;
}

guint64 desk_size(const Job *job)
{
    return job->ledger->desk_size;
}

void desk_put(Jobs *jobs, Job *job, StagedFile *file)
{
    put(jobs, job, LAYER_DESK, file);
}

void desk_drop(Jobs *jobs, Job *job, const char *path)
{
    if (find(job->ledger->desk, path))
        drop_at(jobs, job, LAYER_DESK, position(job->ledger->desk, path));
}

GPtrArray *desk_collect(const Job *job)
{
    g_autoptr(GPtrArray) shown = desk_list(job, "");
    GPtrArray *files = files_new();

    for (guint i = 0; i < shown->len; i++) {
        const StagedFile *file = shown->pdata[i];
        if (!file->data || !desk_is_litter(file->path))
            g_ptr_array_add(files, file_copy(file));
    }
    return files;
}

void desk_freeze(Jobs *jobs, Job *job, GPtrArray *files)
{
    for (guint i = 0; i < files->len; i++)
        put(jobs, job, LAYER_FROZEN, file_copy(files->pdata[i]));
    /* What was written after `files` were collected stays on the desk, for the next run. */
    for (guint left = job->ledger->desk->len; left > 0; left--) {
        const StagedFile *file = job->ledger->desk->pdata[left - 1];
        if (same_content(file, find(job->files, file->path)))
            drop_at(jobs, job, LAYER_DESK, left - 1);
    }
}

void desk_thaw(Jobs *jobs, Job *job)
{
    for (guint i = 0; i < job->files->len; i++) {
        const StagedFile *file = job->files->pdata[i];
        if (!find(job->ledger->desk, file->path))
            put(jobs, job, LAYER_DESK, file_copy(file));
    }
    drop_layer(jobs, job, LAYER_FROZEN);
}
