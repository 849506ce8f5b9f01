#include "cache/logs/browse.h"

#include "cache/question.h"

#define FRESH (2 * G_TIME_SPAN_SECOND)

enum {
    /* In entries; a folder counts for FOLDER_COST more. */
    MAX_COST = 100000,
    FOLDER_COST = 50,
};

typedef struct {
    Browser *browser;
    GList link;
    char *path;
    Question question;
    Listing listing;    /* the last that the cluster gave, which may be an error of its own */
    gint64 fresh_until; /* 0 without a listing */
} Folder;

struct Browser {
    Link *link;
    void (*news)(void *data);
    void *data;
    GHashTable *folders;
    GQueue order; /* last used first */
    size_t cost;
};

static size_t folder_cost(const Folder *folder)
{
    return FOLDER_COST + (folder->listing.entries ? folder->listing.entries->len : 0);
}

static void folder_free(void *data)
{
    Folder *folder = data;
    folder->browser->cost -= folder_cost(folder);
    g_queue_unlink(&folder->browser->order, &folder->link);
    listing_clear(&folder->listing);
    g_free(folder->path);
    g_free(folder);
}

static void trim(Browser *browser, const Folder *keep)
{
    for (GList *link = browser->order.tail; link && browser->cost > MAX_COST;) {
        Folder *folder = link->data;
        link = link->prev;
        if (folder != keep && !folder->question.running)
            g_hash_table_remove(browser->folders, folder->path);
    }
}

static void folder_listed(Listing listing, void *data)
{
    Folder *folder = data;
    Browser *browser = folder->browser;
    Question *question = &folder->question;
    question_answer(question,
                    listing.error == -EHOSTUNREACH || listing.error == -ETIMEDOUT ? listing.error : 0);
    if (!question->error) {
        browser->cost -= folder_cost(folder);
        listing_clear(&folder->listing);
        folder->listing = listing;
        browser->cost += folder_cost(folder);
        /* A slow listing lasts longer, or `ls -l` of a large folder would fetch it over and over. */
        folder->fresh_until = question->ended_at + FRESH + 4 * (question->ended_at - question->began_at);
    }
    trim(browser, folder);
    browser->news(browser->data);
}

static int folder_get(Browser *browser, const char *path, gint64 since, const Listing **listing)
{
    Folder *folder = g_hash_table_lookup(browser->folders, path);
    if (folder) {
        g_queue_unlink(&browser->order, &folder->link);
    } else {
        folder = g_new(Folder, 1);
        *folder = (Folder){.browser = browser, .link = {.data = folder}, .path = g_strdup(path)};
        g_hash_table_insert(browser->folders, folder->path, folder);
        browser->cost += folder_cost(folder);
    }
    g_queue_push_head_link(&browser->order, &folder->link);

    LinkState state = link_info(browser->link)->state;
    int error = question_failure(&folder->question, since, 0);
    bool offline = error || state == LINK_DOWN || state == LINK_REFUSED;
    if (folder->fresh_until && (since <= folder->fresh_until || offline)) {
        *listing = &folder->listing;
        return 0;
    }
    if (!error && !folder->question.running) {
        question_ask(&folder->question);
        listing_start(browser->link, path, folder_listed, folder);
    }
    return error ? error : NOT_YET;
}

Browser *browser_new(Link *link, void (*news)(void *data), void *data)
{
    Browser *browser = g_new(Browser, 1);
    *browser = (Browser){.link = link,
                         .news = news,
                         .data = data,
                         .folders = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, folder_free)};
    return browser;
}

void browser_free(Browser *browser)
{
    if (!browser)
        return;
    g_hash_table_unref(browser->folders);
    g_free(browser);
}

void browser_forget(Browser *browser, const char *path)
{
    const Folder *folder = g_hash_table_lookup(browser->folders, path);
    if (folder && !folder->question.running)
        g_hash_table_remove(browser->folders, path);
}

int browser_list(Browser *browser, const char *path, gint64 since, GPtrArray **entries)
{
    const Listing *listing;
    int error = folder_get(browser, path, since, &listing);
    if (error)
        return error;
    if (!listing->error)
        *entries = listing->entries;
    return listing->error;
}

int browser_stat(Browser *browser, const char *path, gint64 since, const RemoteEntry **entry)
{
    g_autofree char *parent_path = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    const Folder *parent = g_hash_table_lookup(browser->folders, parent_path);
    bool named = !g_str_has_suffix(path, "/") && !g_str_equal(name, ".") && !g_str_equal(name, "..");
    const Listing *listing;
    const RemoteEntry *found;
    int error;
    /* A parent that was listed before is listed again: its other entries are likely to be asked for next. */
    if (named && parent && parent->listing.entries) {
        if ((error = folder_get(browser, parent_path, since, &listing)))
            return error;
        if (listing->entries) {
            if (!(found = listing_find(listing, name)))
                return -ENOENT;
            *entry = found;
            return 0;
        }
    }
    if ((error = folder_get(browser, path, since, &listing)))
        return error;
    if (!listing->self)
        return listing->error ? listing->error : -EIO;
    *entry = listing->self;
    return 0;
}
