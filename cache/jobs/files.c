/*
 * A job's files are in the journal, and in memory as far as they are needed. A file's content goes through
 * these steps:
 *
 *     written    `data` holds it, and `digest` is NULL: memory may have the only copy
 *     stored     `digest` names it in the journal; trim() asks for that once the job is no longer used
 *     unloaded   `data` is empty and `unloaded_size` is set, until job_files_load() makes it "stored" again
 *
 * Listing a job starts its files as "unloaded". The spec and the targets of links are never unloaded.
 */
#include "cache/jobs/files.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

/* The journal holds these numbers. */
typedef enum {
    LAYER_SUBMITTED = 0,
    LAYER_EDITED = 1,
    LAYER_NOTES = 2,
} Layer;

typedef struct JobFiles {
    GPtrArray *layers[LAYER_NOTES]; /* each of StagedFile, sorted by path */
    guint64 size;                   /* of the files that the directory shows */
    Question read;                  /* of the journal: a job has one at a time */
    Journal *journal;               /* for take_digests() */
    gint64 used_at;                 /* when content was last written or asked for */
} JobFiles;

/* Content stays for `keep_for` after its last use; beyond `memory_budget`, only for TRIM_MS. */
static const guint64 memory_budget = 64 << 20;
static const gint64 keep_for = 10 * G_TIME_SPAN_SECOND;
static const gint64 retry_after = G_TIME_SPAN_SECOND;

enum {
    TRIM_MS = 250
};

static GPtrArray *files_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free);
}

static void files_free(void *data)
{
    JobFiles *files = data;
    g_ptr_array_unref(files->layers[LAYER_SUBMITTED]);
    g_ptr_array_unref(files->layers[LAYER_EDITED]);
    g_free(files);
}

static JobFiles *files_of(Job *job)
{
    if (!job->files) {
        job->files = job_attach(job, "files", sizeof(JobFiles), files_free);
        job->files->layers[LAYER_SUBMITTED] = files_new();
        job->files->layers[LAYER_EDITED] = files_new();
    }
    return job->files;
}

static GPtrArray *layer_files(const Job *job, Layer layer)
{
    static GPtrArray none;
    return job->files ? job->files->layers[layer] : &none;
}

/* The files of both layers, for a loop that ends at NULL. */
static StagedFile *nth_file(const Job *job, guint index)
{
    const GPtrArray *submitted = layer_files(job, LAYER_SUBMITTED), *edited = layer_files(job, LAYER_EDITED);
    if (index < submitted->len)
        return submitted->pdata[index];
    return index - submitted->len < edited->len ? edited->pdata[index - submitted->len] : NULL;
}

/* A copy of an unloaded file refers to the same content in the journal. */
static StagedFile *file_copy(const StagedFile *file)
{
    StagedFile *copy = staged_file_new(file->path, file->mode, file->mtime, file->data);
    copy->unloaded_size = file->unloaded_size;
    copy->digest = file->unloaded_size ? g_strdup(file->digest) : NULL;
    return copy;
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

static StagedFile *find(const Job *job, Layer layer, const char *path)
{
    const GPtrArray *files = layer_files(job, layer);
    StagedFile *file = file_at(files, position(files, path), path);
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
        journal_write(jobs->journal, slot,
                      "INSERT INTO whole_files VALUES(?1, ?2, ?3, ?4, ?5, ifnull(?6, sha256(?7)), ?7)",
                      "iisiitb", job->key, (gint64)layer, file->path, (gint64)file->mode, file->mtime,
                      file->digest, file->unloaded_size ? NULL : file->data);
}

guint64 staged_file_size(const StagedFile *file)
{
    return file && file->data ? g_bytes_get_size(file->data) + file->unloaded_size : 0;
}

/* Returns 0 if a read may start. A failure stands long enough for all who waited to learn of it. */
static int check_read(const JobFiles *files)
{
    return files->read.running ? NOT_YET : question_failure(&files->read, clock_now(), retry_after);
}

static void take_digests(GArray *rows, void *data)
{
    g_autoptr(Job) job = data;
    /* A row is older than its file if that was written since the read began, or could not be committed. */
    bool current = job->files->used_at < job->files->read.asked_at && !journal_error(job->files->journal);

    question_answer(&job->files->read, 0);
    for (guint i = 0; rows && current && i < rows->len; i++) {
        const Cell *cells = g_array_index(rows, Row, i).cells;
        g_autofree char *path = text_from_bytes(cells[1].bytes);
        StagedFile *file = find(job, cells[0].number, path);
        if (file && !file->digest)
            file->digest = text_from_bytes(cells[2].bytes);
    }
}

static guint64 unloadable_size(const StagedFile *file)
{
    return S_ISREG(file->mode) && !g_str_equal(file->path, SPEC_NAME) ? g_bytes_get_size(file->data) : 0;
}

/* Unloads the content that is known to be stored, and asks the journal about the rest. */
static void unload(Jobs *jobs, Job *job)
{
    bool unsure = false;
    StagedFile *file;

    for (guint i = 0; (file = nth_file(job, i)); i++) {
        if (unloadable_size(file) && file->digest) {
            file->unloaded_size = unloadable_size(file);
            g_bytes_unref(file->data);
            file->data = g_bytes_new(NULL, 0);
        }
        unsure |= unloadable_size(file) > 0;
    }
    if (unsure && !journal_error(jobs->journal)) {
        question_ask(&job->files->read);
        job->files->journal = jobs->journal;
        journal_read(jobs->journal, take_digests, job_ref(job),
                     "SELECT layer, path, digest FROM files WHERE job = ? AND layer != ?", "ii", job->key,
                     (gint64)LAYER_NOTES);
    }
}

static int latest_first(const void *a, const void *b)
{
    gint64 left = ((const Job *)a)->files->used_at, right = ((const Job *)b)->files->used_at;
    return (left < right) - (left > right);
}

/* The job that was used last is outside the budget, or one that is larger would be read again and again. */
static gboolean trim(void *data)
{
    Jobs *jobs = data;
    g_autoptr(GList) holders = g_list_sort(g_hash_table_get_keys(jobs->holding_content), latest_first);
    guint64 total = 0;

    for (GList *link = holders; link; link = link->next) {
        Job *job = link->data;
        gint64 idle = clock_now() - job->files->used_at;
        guint64 size = 0;
        const StagedFile *file;

        for (guint i = 0; (file = nth_file(job, i)); i++)
            size += unloadable_size(file);
        total += link == holders ? 0 : size;
        if (job->files->read.running)
            continue;
        if (!size || jobs_by_key(jobs, job->key) != job)
            g_hash_table_remove(jobs->holding_content, job);
        else if (idle > (total > memory_budget ? TRIM_MS * G_TIME_SPAN_MILLISECOND : keep_for) &&
                 !(jobs->needs_content && jobs->needs_content(job, jobs->needs_content_data)))
            unload(jobs, job);
    }
    if (!holders)
        jobs->trim_source = 0;
    return holders != NULL;
}

static void note_use(Jobs *jobs, Job *job)
{
    files_of(job)->used_at = clock_now();
    g_hash_table_add(jobs->holding_content, job_ref(job));
    if (!jobs->trim_source)
        jobs->trim_source = clock_timer(TRIM_MS, trim, jobs);
}

void job_files_keep_loaded_if(Jobs *jobs, bool (*needs_content)(Job *job, void *data), void *data)
{
    jobs->needs_content = needs_content;
    jobs->needs_content_data = data;
}

static guint64 size_shown(const Job *job, const char *path)
{
    return staged_file_size(job_files_find(job, path));
}

static void put(Jobs *jobs, Job *job, Layer layer, StagedFile *file)
{
    GPtrArray *files = files_of(job)->layers[layer];
    guint index = position(files, file->path);

    note_use(jobs, job);
    store(jobs, job, layer, file);
    job->files->size -= size_shown(job, file->path);
    if (find(job, layer, file->path)) {
        staged_file_free(files->pdata[index]);
        files->pdata[index] = file;
    } else {
        g_ptr_array_insert(files, (int)index, file);
    }
    job->files->size += size_shown(job, file->path);
}

static void drop_at(Jobs *jobs, Job *job, Layer layer, guint index)
{
    GPtrArray *files = layer_files(job, layer);
    StagedFile *file = files->pdata[index];
    g_autofree char *slot = slot_name(job, layer, file->path);

    journal_write(jobs->journal, slot, "DELETE FROM files WHERE job = ? AND layer = ? AND path = ?", "iis",
                  job->key, (gint64)layer, file->path);
    job->files->size -= size_shown(job, file->path);
    g_ptr_array_steal_index(files, index);
    job->files->size += size_shown(job, file->path);
    staged_file_free(file);
}

static void drop_layer(Jobs *jobs, Job *job, Layer layer)
{
    for (guint left = layer_files(job, layer)->len; left > 0; left--)
        drop_at(jobs, job, layer, left - 1);
}

/* A job has `kept_details` once its files are listed. */
void job_files_start_empty(Job *job)
{
    job->kept_details = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
}

static void take_names(GArray *rows, void *data)
{
    g_autoptr(Job) job = data;
    question_answer(&job->files->read, rows ? 0 : -EIO);
    if (!rows)
        return;

    job_files_start_empty(job);
    for (guint i = 0; i < rows->len; i++) {
        const Cell *cells = g_array_index(rows, Row, i).cells;
        g_autofree char *path = text_from_bytes(cells[1].bytes);
        if (cells[0].number == LAYER_NOTES) {
            if (cells[6].bytes)
                g_hash_table_insert(job->kept_details, g_steal_pointer(&path), g_bytes_ref(cells[6].bytes));
            continue;
        }
        StagedFile *file = staged_file_new(path, cells[2].number, cells[3].number, cells[6].bytes);
        file->digest = text_from_bytes(cells[4].bytes);
        file->unloaded_size = cells[5].number - staged_file_size(file);
        job->files->size += staged_file_size(file) - size_shown(job, path);
        g_ptr_array_add(layer_files(job, cells[0].number), file);
    }
}

int job_files_load_names(Jobs *jobs, Job *job)
{
    job->used_at = clock_now();
    if (job->kept_details)
        return 0;
    int error = check_read(files_of(job));
    if (error)
        return error;
    question_ask(&job->files->read);
    journal_read(jobs->journal, take_names, job_ref(job),
                 "SELECT layer, path, mode, mtime, digest, length(data), "
                 "CASE WHEN mode & ? = ? AND CAST(path AS TEXT) != '" SPEC_NAME "' THEN x'' ELSE data END "
                 "FROM files LEFT JOIN contents USING(digest) WHERE job = ? ORDER BY layer, path",
                 "iii", (gint64)S_IFMT, (gint64)S_IFREG, job->key);
    return NOT_YET;
}

static void take_contents(GArray *rows, void *data)
{
    g_autoptr(Job) job = data;
    g_autoptr(GHashTable) by_digest = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    bool whole = true;
    StagedFile *file;

    for (guint i = 0; rows && i < rows->len; i++) {
        const Cell *cells = g_array_index(rows, Row, i).cells;
        g_hash_table_insert(by_digest, text_from_bytes(cells[0].bytes), cells[1].bytes);
    }
    for (guint i = 0; (file = nth_file(job, i)); i++) {
        GBytes *content = file->unloaded_size ? g_hash_table_lookup(by_digest, file->digest) : NULL;
        if (content) {
            g_bytes_unref(file->data);
            file->data = g_bytes_ref(content);
            file->unloaded_size = 0;
        }
        whole &= !file->unloaded_size;
    }
    question_answer(&job->files->read, whole ? 0 : -EIO);
    job->files->used_at = clock_now();
}

/* Content is asked for by its digest, since the job's own rows may be waiting for a commit that fails. */
int job_files_load(Jobs *jobs, Job *job)
{
    int error = job_files_load_names(jobs, job);
    if (error)
        return error;

    g_autoptr(GString) digests = g_string_new(NULL);
    const StagedFile *file;
    note_use(jobs, job);
    for (guint i = 0; (file = nth_file(job, i)); i++)
        if (file->unloaded_size)
            g_string_append_printf(digests, "\"%s\",", file->digest);
    if (!digests->len || (error = check_read(job->files)))
        return error;
    question_ask(&job->files->read);
    journal_read(jobs->journal, take_contents, job_ref(job),
                 "SELECT digest, data FROM contents "
                 "WHERE digest IN (SELECT value FROM json_each('[' || ? || 'null]'))",
                 "t", digests->str);
    return NOT_YET;
}

void job_files_keep_note(Jobs *jobs, Job *job, const char *name, GBytes *content)
{
    store(jobs, job, LAYER_NOTES, &(StagedFile){.path = (char *)name, .data = content});
    if (job->kept_details)
        g_hash_table_insert(job->kept_details, g_strdup(name), g_bytes_ref(content));
}

void job_files_erase(Jobs *jobs, Job *job)
{
    /* One by one, so that each takes back a write that did not fit on the disk. */
    drop_layer(jobs, job, LAYER_SUBMITTED);
    drop_layer(jobs, job, LAYER_EDITED);
    journal_write(jobs->journal, NULL, "DELETE FROM files WHERE job = ?", "i", job->key);
}

static bool holds_any(const Job *job, const char *folder)
{
    g_autoptr(GPtrArray) files = job_files_list(job, folder);
    return files->len;
}

void job_files_keep_only_spec(Jobs *jobs, Job *job)
{
    for (guint left = layer_files(job, LAYER_SUBMITTED)->len; left > 0; left--) {
        const StagedFile *file = layer_files(job, LAYER_SUBMITTED)->pdata[left - 1];
        /* A folder stays if the user has put something into it since. */
        bool holds_edits = S_ISDIR(file->mode) && holds_any(job, file->path);
        if (!g_str_equal(file->path, SPEC_NAME) && !holds_edits)
            drop_at(jobs, job, LAYER_SUBMITTED, left - 1);
    }
}

void job_files_copy(Jobs *jobs, Job *from, Job *to)
{
    g_autoptr(GPtrArray) shown = job_files_list(from, "");
    job_files_start_empty(to);
    for (guint i = 0; i < shown->len; i++)
        put(jobs, to, LAYER_EDITED, file_copy(shown->pdata[i]));
}

void job_files_drop_edits(Jobs *jobs, Job *job)
{
    drop_layer(jobs, job, LAYER_EDITED);
}

const StagedFile *job_files_find(const Job *job, const char *path)
{
    const StagedFile *file = find(job, LAYER_EDITED, path);
    return file ? file : find(job, LAYER_SUBMITTED, path);
}

GPtrArray *job_files_list(const Job *job, const char *folder)
{
    g_autofree char *prefix = g_strconcat(folder, *folder ? "/" : "", NULL);
    const GPtrArray *edited = layer_files(job, LAYER_EDITED), *submitted = layer_files(job, LAYER_SUBMITTED);
    GPtrArray *shown = g_ptr_array_new();

    for (guint e = position(edited, prefix), s = position(submitted, prefix);;) {
        StagedFile *upper = file_at(edited, e, prefix), *lower = file_at(submitted, s, prefix);
        if (!upper && !lower)
            return shown;
        int order = !upper ? 1 : !lower ? -1 : strcmp(upper->path, lower->path);
        g_ptr_array_add(shown, order <= 0 ? upper : lower);
        e += order <= 0;
        s += order >= 0;
    }
}

const StagedFile *job_files_find_submitted(const Job *job, const char *path)
{
    return find(job, LAYER_SUBMITTED, path);
}

bool job_files_is_frozen(const Job *job, const char *path)
{
    return find(job, LAYER_SUBMITTED, path);
}

const char *job_files_lone_script(const Job *job)
{
    g_autoptr(GPtrArray) files = job_files_list(job, "");
    const char *found = NULL;

    for (guint i = 0; i < files->len; i++) {
        const StagedFile *file = files->pdata[i];
        gsize size = 0;
        const char *text = S_ISREG(file->mode) && file->data ? g_bytes_get_data(file->data, &size) : NULL;
        if (!text || size < 2 || memcmp(text, "#!", 2) != 0 || strchr(file->path, '/') ||
            job_files_is_editor_leftover(file->path))
            continue;
        if (found)
            return NULL;
        found = file->path;
    }
    return found;
}

bool job_files_is_editor_leftover(const char *path)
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
    if (!a || !b || a->unloaded_size || b->unloaded_size)
        return a && b && g_strcmp0(a->digest, b->digest) == 0;
    return a->data && b->data ? g_bytes_equal(a->data, b->data) : a->data == b->data;
}

bool job_files_is_unchanged(const Job *job)
{
    for (guint i = 0; i < layer_files(job, LAYER_EDITED)->len; i++) {
        const StagedFile *file = layer_files(job, LAYER_EDITED)->pdata[i];
        if (!job_files_is_editor_leftover(file->path) &&
            !same_content(file, find(job, LAYER_SUBMITTED, file->path)))
            return false;
    }
    return true;
}

guint64 job_files_size(const Job *job)
{
    return job->files ? job->files->size : 0;
}

void job_files_put(Jobs *jobs, Job *job, StagedFile *file)
{
    put(jobs, job, LAYER_EDITED, file);
}

void job_files_drop(Jobs *jobs, Job *job, const char *path)
{
    if (find(job, LAYER_EDITED, path))
        drop_at(jobs, job, LAYER_EDITED, position(layer_files(job, LAYER_EDITED), path));
}

GPtrArray *job_files_collect(const Job *job)
{
    g_autoptr(GPtrArray) shown = job_files_list(job, "");
    GPtrArray *files = files_new();

    for (guint i = 0; i < shown->len; i++) {
        const StagedFile *file = shown->pdata[i];
        g_assert(!file->unloaded_size);
        if (!file->data || !job_files_is_editor_leftover(file->path))
            g_ptr_array_add(files, file_copy(file));
    }
    return files;
}

void job_files_freeze(Jobs *jobs, Job *job, GPtrArray *files)
{
    for (guint i = 0; i < files->len; i++)
        put(jobs, job, LAYER_SUBMITTED, file_copy(files->pdata[i]));
    /* What was written after `files` were collected stays in the upper layer, for the next run. */
    for (guint left = layer_files(job, LAYER_EDITED)->len; left > 0; left--) {
        const StagedFile *file = layer_files(job, LAYER_EDITED)->pdata[left - 1];
        if (same_content(file, find(job, LAYER_SUBMITTED, file->path)))
            drop_at(jobs, job, LAYER_EDITED, left - 1);
    }
}

void job_files_thaw(Jobs *jobs, Job *job)
{
    for (guint i = 0; i < layer_files(job, LAYER_SUBMITTED)->len; i++) {
        const StagedFile *file = layer_files(job, LAYER_SUBMITTED)->pdata[i];
        if (!find(job, LAYER_EDITED, file->path))
            put(jobs, job, LAYER_EDITED, file_copy(file));
    }
    drop_layer(jobs, job, LAYER_SUBMITTED);
}
