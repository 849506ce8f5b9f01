/* Calls remote/slurm once and prints the reply as JSON. Without --host, it runs on the login node. */
#include "remote/base/fields.h"
#include "remote/slurm/slurm.h"
#include "remote/slurm/submit.h"
#include "tests/harness/errno_name.h"
#include "tests/slurm/record_id.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static GMainLoop *loop;
static SubmitOrder submission;
static GStrv words;
static char *ssh_config, *host;
static int timeout_ms = 15000;

static const GOptionEntry options[] = {
    {"prepare", 0, 0, G_OPTION_ARG_FILENAME, &submission.prepare},
    {"directory", 0, 0, G_OPTION_ARG_FILENAME, &submission.directory},
    {"dependency", 0, 0, G_OPTION_ARG_FILENAME, &submission.dependency},
    {"first-sent", 0, 0, G_OPTION_ARG_INT64, &submission.first_sent},
    {"ssh-config", 0, 0, G_OPTION_ARG_FILENAME, &ssh_config},
    {"host", 0, 0, G_OPTION_ARG_FILENAME, &host},
    {"timeout", 0, 0, G_OPTION_ARG_INT, &timeout_ms},
    {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &words},
    {NULL},
};

static void finish(json_t *json)
{
    json_dumpf(json, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(json);
    g_main_loop_quit(loop);
}

static json_t *reply_json(const SlurmReply *reply)
{
    json_t *records = json_array();
    for (guint i = 0; reply->records && i < reply->records->len; i++) {
        Record *record = reply->records->pdata[i];
        log_path_infer(record, NULL);
        g_autofree char *id = record_id(record);
        g_autofree char *log = log_path_expand(record->output, record, NO_TASK);
        json_t *json = fields_store(record_type.fields, record);
        json_object_set_new(json, "target", text_json(id));
        json_object_set_new(json, "log", text_json(log));
        json_array_append_new(records, json);
    }
    return json_pack("{ss so so}", "error", reply->error ? errno_name(-reply->error) : "none", "message",
                     text_json(reply->message), "records", records);
}

static void replied(const SlurmReply *reply, void *data)
{
    finish(reply_json(reply));
}

static void scripts_came(const SlurmReply *reply, GHashTable *scripts, void *data)
{
    json_t *json = reply_json(reply);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, scripts);
    for (void *id, *script; g_hash_table_iter_next(&iter, &id, &script);) {
        g_autofree char *key = g_strdup_printf("%u", GPOINTER_TO_UINT(id));
        json_object_set_new(json, key, text_json(script));
    }
    finish(json);
}

static void submitted(const SubmitReply *reply, void *data)
{
    static const char *const outcomes[] = {"accepted", "refused", "withdrawn", "later", "lost"};
    g_autofree char *warnings = g_strjoinv("\n", reply->warnings);
    finish(json_pack("{ss sI so so so}", "outcome", outcomes[reply->outcome], "id", (json_int_t)reply->id,
                     "message", text_json(reply->message), "script", text_json(reply->script), "warnings",
                     text_json(warnings)));
}

static gint64 number(const char *text)
{
    return g_ascii_strtoll(text, NULL, 10);
}

static GArray *read_ids(char **args)
{
    GArray *ids = g_array_new(false, false, sizeof(guint32));
    for (; *args; args++)
        g_array_append_vals(ids, &(guint32){(guint32)number(*args)}, 1);
    return ids;
}

/* Everything under `root`/`folder`. */
static void gather(GPtrArray *files, const char *root, const char *folder)
{
    g_autofree char *place = g_build_filename(root, folder, NULL);
    g_autoptr(GDir) dir = g_dir_open(place, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_autofree char *full = g_build_filename(root, path, NULL);
        struct stat status;
        if (lstat(full, &status) != 0)
            continue;
        g_autoptr(GBytes) data = NULL;
        char *content;
        gsize size;
        if (S_ISLNK(status.st_mode))
            data = text_to_bytes(g_file_read_link(full, NULL));
        else if (g_file_get_contents(full, &content, &size, NULL))
            data = g_bytes_new_take(content, size);
        g_ptr_array_add(files, staged_file_new(path, status.st_mode, status.st_mtime, data));
        if (S_ISDIR(status.st_mode))
            gather(files, root, path);
    }
}

/* submit|test STAGE FOLDER [OPTION]... */
static void run_submit(Link *link, char **args)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free);
    gather(files, args[1], "");
    submission.stage = args[0];
    submission.files = files;
    submission.args = (const char *const *)args + 2;
    submission.test_only = strcmp(words[0], "test") == 0;
    submission.return_script = submission.prepare != NULL;
    slurm_submit(link, &submission, submitted, NULL);
}

static bool run(Link *link, const char *verb, char **args)
{
    static const char *const actions[] = {
        [ACTION_CANCEL] = "cancel",   [ACTION_HOLD] = "hold",     [ACTION_RELEASE] = "release",
        [ACTION_REQUEUE] = "requeue", [ACTION_SIGNAL] = "signal", [ACTION_UPDATE] = "update",
    };
    guint count = g_strv_length(args);
    for (size_t i = 0; count > 0 && i < G_N_ELEMENTS(actions); i++) {
        if (g_strcmp0(verb, actions[i]) == 0) {
            slurm_act(link, (Action)i, args[0], args[1], replied, NULL);
            return true;
        }
    }
    g_autoptr(GArray) ids = read_ids(args);
    if (strcmp(verb, "queue") == 0)
        slurm_queue(link, replied, NULL);
    else if (strcmp(verb, "ids") == 0)
        slurm_account_ids(link, ids, replied, NULL);
    else if (strcmp(verb, "window") == 0 && count == 2)
        slurm_account_window(link, number(args[0]), number(args[1]), replied, NULL);
    else if (strcmp(verb, "stored") == 0)
        slurm_stored_scripts(link, ids, scripts_came, NULL);
    else if (strcmp(verb, "live") == 0 && count == 1)
        slurm_live_script(link, (guint32)number(args[0]), scripts_came, NULL);
    else if (strcmp(verb, "withdraw") == 0 && count == 1)
        slurm_withdraw(link, &(SubmitOrder){.stage = args[0]}, submitted, NULL);
    else if ((strcmp(verb, "submit") == 0 || strcmp(verb, "test") == 0) && count >= 2)
        run_submit(link, args);
    else
        return false;
    return true;
}

static void link_changed(void *data)
{
}

int main(int argc, char **argv)
{
    g_autoptr(GOptionContext) context = g_option_context_new("VERB [ARGUMENT]...");
    g_option_context_add_main_entries(context, options, NULL);
    g_option_context_set_strict_posix(context, true);
    if (!g_option_context_parse(context, &argc, &argv, NULL) || !words)
        return 2;

    loop = g_main_loop_new(NULL, false);
    LinkOptions way = {
        .kind = host ? LINK_OPENSSH : LINK_LOCAL,
        .hosts = (const char *const[]){host, NULL},
        .ssh_config = ssh_config,
        .timeout_ms = timeout_ms,
    };
    Link *link = link_new(&way, link_changed, NULL);
    bool known = run(link, words[0], words + 1);
    if (known)
        g_main_loop_run(loop);
    link_free(link);
    return known ? 0 : 2;
}
