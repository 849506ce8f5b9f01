#include "cache/details/storage.h"

#include "remote/base/object.h"
#include "remote/files/room.h"

#include <string.h>

extern const char storage_sh[];

enum {
    WALK_TIMEOUT_MS = 30 * 60 * 1000,
    REST_FACTOR = 10, /* an answer serves for this many times as long as it took */
};

typedef struct {
    gint64 bytes, files;
} Size;

struct Storage {
    Question question;
    gint64 forgotten_at;
    char *stage_dir;
    json_t *content;
    GHashTable
        *settled;      /* the name of an ended job's folder -> its Size, which no later walk measures again */
    GHashTable *ended; /* the names that were of ended jobs when the latest walk began */
};

Storage *storage_new(void)
{
    Storage *storage = g_new0(Storage, 1);
    storage->settled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    storage->ended = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return storage;
}

void storage_free(Storage *storage)
{
    g_hash_table_unref(storage->settled);
    g_hash_table_unref(storage->ended);
    json_decref(storage->content);
    g_free(storage->stage_dir);
    g_free(storage);
}

/* The name of its staging folder -> Job, for those in memory. */
static GHashTable *jobs_by_folder(Cache *cache)
{
    GPtrArray *known = jobs_known(cache->jobs);
    GHashTable *jobs = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < known->len; i++) {
        Job *job = known->pdata[i];
        if (job->plan && job->place != PLACE_NOWHERE)
            g_hash_table_insert(jobs, strrchr(job->plan->staging_dir, '/') + 1, job);
    }
    return jobs;
}

/* The bundles of one project count as one item. */
static void add_item(json_t *items, const char *path, Size size, const Job *job)
{
    static const struct {
        const char *folder, *kind;
    } kinds[] = {{"code/", "code"},
                 {"projects/", "project"},
                 {"images/", "image"},
                 {"environments/", "environment"},
                 {"", "job"}};
    size_t i = 0;
    while (!g_str_has_prefix(path, kinds[i].folder))
        i++;
    const char *below = path + strlen(kinds[i].folder);
    g_autofree char *name = g_strndup(below, i == 0 ? strcspn(below, ".") : strlen(below));
    g_autofree char *key = text_message("%s %s", kinds[i].kind, name),
                    *place = job ? job_path(job, NO_TASK) : NULL;
    const json_t *earlier = json_object_get(items, key);
    json_object_set_new(items, key,
                        json_pack("{s:s, s:o, s:I, s:I, s:o}", "kind", kinds[i].kind, "name", text_json(name),
                                  "bytes", size.bytes + object_number(earlier, "bytes"), "files",
                                  size.files + object_number(earlier, "files"), "job", text_json(place)));
}

static int largest_first(const void *a, const void *b)
{
    json_int_t left = object_number(a, "bytes"), right = object_number(b, "bytes");
    return (left < right) - (left > right);
}

static json_t *sort_items(json_t *items)
{
    g_autoptr(GList) list = NULL;
    json_t *sorted = json_array();
    for (void *each = json_object_iter(items); each; each = json_object_iter_next(items, each))
        list = g_list_prepend(list, json_object_iter_value(each));
    for (GList *each = list = g_list_sort(list, largest_first); each; each = each->next)
        json_array_append(sorted, each->data);
    return sorted;
}

static json_t *limit_json(gint64 limit)
{
    return limit ? json_integer(limit) : json_null();
}

static json_t *read_answer(Cache *cache, const char *text)
{
    Storage *storage = cache->storage;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GHashTable) jobs = jobs_by_folder(cache);
    g_autoptr(json_t) items = json_object();
    json_t *rooms = json_array();
    Size total = {0};

    for (GStrv line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", g_str_has_prefix(*line, "size ") ? 4 : 2);
        guint count = g_strv_length(words);
        const Size *known = count == 2 ? g_hash_table_lookup(storage->settled, words[1]) : NULL;
        Room room;
        if (count == 2 && g_str_equal(words[0], "room") && room_parse(words[1], &room))
            json_array_append_new(rooms, json_pack("{s:s, s:I, s:o, s:I, s:o}", "source", room.source,
                                                   "bytes_used", (json_int_t)room.bytes_used, "bytes_limit",
                                                   limit_json(room.bytes_limit), "files_used",
                                                   (json_int_t)room.files_used, "files_limit",
                                                   limit_json(room.files_limit)));
        if (!known && count != 4)
            continue;
        const char *name = words[count - 1];
        Size size =
            known ? *known
                  : (Size){g_ascii_strtoll(words[1], NULL, 10) * 1024, g_ascii_strtoll(words[2], NULL, 10)};
        if (g_hash_table_contains(storage->ended, name))
            g_hash_table_insert(storage->settled, g_strdup(name), g_memdup(&size, sizeof size));
        add_item(items, name, size, g_hash_table_lookup(jobs, name));
        total = (Size){total.bytes + size.bytes, total.files + size.files};
    }
    g_autofree char *as_of = text_time(clock_epoch());
    return json_pack("{s:o, s:s, s:I, s:I, s:o, s:o}", "stage_dir", text_json(storage->stage_dir), "as_of",
                     as_of, "bytes", (json_int_t)total.bytes, "files", (json_int_t)total.files, "room", rooms,
                     "items", sort_items(items));
}

static void answered(const LinkReply *reply, void *data)
{
    Cache *cache = data;
    Storage *storage = cache->storage;
    question_answer(&storage->question, reply->error ? -EHOSTUNREACH : reply->status ? -EIO : 0);
    if (!storage->question.error) {
        g_autofree char *text = text_from_bytes(reply->out);
        json_decref(storage->content);
        storage->content = read_answer(cache, text);
    }
    cache_news(cache);
}

/* The input of storage.sh. `refresh` has everything measured again. */
static GBytes *list_settled(Cache *cache)
{
    Storage *storage = cache->storage;
    g_autoptr(GHashTable) jobs = jobs_by_folder(cache);
    GString *names = g_string_new(NULL);
    GHashTableIter each;

    if (cache->expired_at > storage->question.asked_at)
        g_hash_table_remove_all(storage->settled);
    g_hash_table_remove_all(storage->ended);
    g_hash_table_iter_init(&each, jobs);
    for (void *name, *value; g_hash_table_iter_next(&each, &name, &value);) {
        const Job *job = value;
        if (job->record && job_has_ended(job, NO_TASK) && !job->owed && job_has_started(job, NO_TASK))
            g_hash_table_add(storage->ended, g_strdup(name));
        else
            g_hash_table_remove(storage->settled, name);
    }
    g_hash_table_iter_init(&each, storage->settled);
    for (void *name; g_hash_table_iter_next(&each, &name, NULL);)
        g_string_append_printf(names, "%s\n", (char *)name);
    return g_string_free_to_bytes(names);
}

int storage_need(Cache *cache, const char *stage_dir, gint64 since)
{
    Storage *storage = cache->storage;
    Question *question = &storage->question;
    gint64 lifetime = MAX(cache_max_age(cache), REST_FACTOR * (question->ended_at - question->began_at));

    if (question_serves(question, since, lifetime, MAX(cache->expired_at, storage->forgotten_at)))
        return storage->content ? 0 : question->error;
    if (question->running)
        return NOT_YET;
    g_autoptr(GBytes) settled = list_settled(cache);
    g_autofree char *script = g_strconcat(room_sh, storage_sh, NULL);
    LinkRequest request = {
        .lane = LANE_FILES,
        .priority = PRIORITY_BULK,
        .script = script,
        .args = (const char *[]){stage_dir, NULL},
        .payload = settled,
        .timeout_ms = WALK_TIMEOUT_MS,
        .slow = true,
    };
    text_set(&storage->stage_dir, stage_dir);
    question_ask(question);
    link_request(cache->link, &request, answered, cache);
    return NOT_YET;
}

json_t *storage_peek(Cache *cache)
{
    return cache->storage->content;
}

void storage_forget(Cache *cache)
{
    cache->storage->forgotten_at = clock_now();
}
