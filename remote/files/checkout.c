#include "remote/files/checkout.h"

#include "remote/base/text.h"

#include <string.h>

extern const char git_state_sh[];

/* The order in which git-state.sh prints. */
enum {
    LINE_COMMIT,
    LINE_PREFIX,
    LINE_ENTRIES,
};

void checkout_free(Checkout *checkout)
{
    g_free(checkout->commit);
    g_hash_table_unref(checkout->ignored);
    g_hash_table_unref(checkout->untracked);
    g_free(checkout);
}

/* `entry` is "XY PATH", with the path from git's top. Returns false if it ignores the folder itself. */
static bool take_entry(Checkout *checkout, const char *entry, const char *prefix, const char *way)
{
    const char *path = entry + strlen("XY ");
    bool ignored = *entry == '!';
    if (!ignored && *entry != '?') {
        checkout->changed = true;
    } else if (g_str_has_prefix(prefix, path)) {
        return !ignored;
    } else if (g_str_has_prefix(path, prefix)) {
        char *below = g_strconcat(way, path + strlen(prefix), NULL);
        below[strlen(below) - g_str_has_suffix(below, "/")] = '\0';
        g_hash_table_add(ignored ? checkout->ignored : checkout->untracked, below);
    }
    return true;
}

char *checkout_ask(const char *root, const char *way, const char *excludes, Checkout **out)
{
    const char *argv[] = {"timeout", "55", "/bin/sh", "-c", git_state_sh, "sh", excludes, NULL};
    g_autofree char *folder = g_build_filename(root, way, NULL), *said = NULL, *complaint = NULL;
    g_autoptr(GError) error = NULL;
    int status = 0;

    if (!g_spawn_sync(folder, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &said, &complaint,
                      &status, &error))
        return text_message("cannot ask git about %s: %s", folder, error->message);
    if (!status && !*said)
        return NULL;
    g_auto(GStrv) lines = g_strsplit(said, "\n", -1);
    guint count = g_strv_length(lines);
    if (status || count < LINE_ENTRIES + 2 || !g_str_equal(lines[count - 2], "end"))
        return text_message("git cannot tell which files of %s to send: %.*s", folder,
                            *complaint ? (int)strcspn(complaint, "\n") : -1,
                            *complaint ? complaint : "it took too long");

    g_autoptr(Checkout) checkout = g_new(Checkout, 1);
    *checkout = (Checkout){
        .commit = *lines[LINE_COMMIT] ? g_strdup(lines[LINE_COMMIT]) : NULL,
        .ignored = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .untracked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    g_strdelimit(lines[LINE_PREFIX], "\1", '\n');
    for (guint i = LINE_ENTRIES; i < count - 2; i++)
        if (strlen(lines[i]) > strlen("XY ") &&
            !take_entry(checkout, g_strdelimit(lines[i], "\1", '\n'), lines[LINE_PREFIX], way))
            return NULL;
    *out = g_steal_pointer(&checkout);
    return NULL;
}
