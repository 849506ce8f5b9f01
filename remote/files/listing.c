#include "remote/files/listing.h"

#include "remote/files/pack.h"
#include "remote/files/turns.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

extern const char listing_sh[];

enum {
    /* A busy filesystem takes long over a large folder, and nothing is printed meanwhile. */
    TIMEOUT_MS = 60 * 1000,
    MAX_LISTING = 16 << 20,
};

typedef struct {
    Link *link;
    const Pack *pack;
    void (*done)(Listing listing, void *data);
    void *data;
} Call;

static Turns turns;

static const struct {
    const char *word;
    int error;
} outcomes[] = {{"listed", 0}, {"missing", -ENOENT}, {"denied", -EACCES}, {"notdir", -ENOTDIR}};

static void entry_free(void *data)
{
    RemoteEntry *entry = data;
    g_free(entry->name);
    g_free(entry);
}

static RemoteEntry *entry_parse(const char *record)
{
    g_auto(GStrv) words = g_strsplit(record, " ", 5);
    guint64 mode, size;
    gint64 mtime;
    if (g_strv_length(words) != 5 || (!g_str_equal(words[0], "f") && !g_str_equal(words[0], "d")) ||
        !g_ascii_string_to_unsigned(words[1], 8, 0, 07777, &mode, NULL) ||
        !g_ascii_string_to_unsigned(words[2], 10, 0, G_MAXINT64, &size, NULL) ||
        !g_ascii_string_to_signed(words[3], 10, G_MININT64, G_MAXINT64, &mtime, NULL))
        return NULL;
    const char *name = words[4];
    if (!*name || strlen(name) > NAME_MAX || strchr(name, '/') || g_str_equal(name, ".."))
        return NULL;
    RemoteEntry *entry = g_new(RemoteEntry, 1);
    *entry = (RemoteEntry){g_strdup(name), mode | (*words[0] == 'd' ? S_IFDIR : S_IFREG), size, mtime};
    return entry;
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(RemoteEntry *const *)a)->name, (*(RemoteEntry *const *)b)->name);
}

static Listing listing_parse(GBytes *bytes)
{
    size_t left;
    const char *at = g_bytes_get_data(bytes, &left), *last = "", *end;
    Listing listing = {.error = -EIO};
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(entry_free);
    for (; left && (end = memchr(at, '\0', left)); left -= end + 1 - at, at = end + 1) {
        last = at;
        RemoteEntry *entry = entry_parse(at);
        if (entry && !g_str_equal(entry->name, ".")) {
            g_ptr_array_add(entries, entry);
        } else if (entry) {
            g_clear_pointer(&listing.self, entry_free);
            listing.self = entry;
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(outcomes); i++)
        if (g_str_equal(last, outcomes[i].word))
            listing.error = outcomes[i].error;
    if (!listing.error) {
        g_ptr_array_sort(entries, by_name);
        listing.entries = g_steal_pointer(&entries);
    }
    return listing;
}

static void listing_answered(const LinkReply *reply, void *data)
{
    g_autofree Call *call = data;
    g_autoptr(GBytes) plain = reply->error ? NULL : call->pack->unpack(reply->out, MAX_LISTING);
    Listing listing = {.error = link_info(call->link)->state == LINK_UP ? -ETIMEDOUT : -EHOSTUNREACH};
    if (plain)
        listing = listing_parse(plain);
    else if (reply->error == -EMSGSIZE || !reply->error)
        listing.error = reply->error || !reply->status ? -EFBIG : -EIO;
    call->done(listing, call->data);
}

void listing_start(Link *link, const char *path, void (*done)(Listing listing, void *data), void *data)
{
    Call *call = g_new(Call, 1);
    *call = (Call){link, pack_choose(link_info(link)), done, data};
    turns_request(&turns, link,
                  &(LinkRequest){.lane = LANE_FILES,
                                 .script = listing_sh,
                                 .args = (const char *[]){call->pack->name, path, NULL},
                                 .timeout_ms = TIMEOUT_MS,
                                 .max_output = MAX_LISTING,
                                 .slow = true},
                  listing_answered, call);
}

void listing_clear(Listing *listing)
{
    g_clear_pointer(&listing->self, entry_free);
    g_clear_pointer(&listing->entries, g_ptr_array_unref);
}

const RemoteEntry *listing_find(const Listing *listing, const char *name)
{
    const GPtrArray *entries = listing->entries;
    const RemoteEntry *key = &(RemoteEntry){.name = (char *)name};
    if (!entries || !entries->len)
        return NULL;
    RemoteEntry **found = bsearch(&key, entries->pdata, entries->len, sizeof(void *), by_name);
    return found ? *found : NULL;
}
