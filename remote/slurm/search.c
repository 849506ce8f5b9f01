#include "remote/slurm/search.h"

#include "remote/slurm/query.h"
#include "remote/slurm/submit.h"

#include <errno.h>
#include <string.h>

enum {
    DAY = 24 * 3600,
    MAX_DAYS = 60,
};

static const char script_suffix[] = "/" STAGE_SCRIPT;

typedef struct {
    Link *link;
    char *script; /* see plain_part() */
    gint64 from, to;
    bool queue_answered;
    SearchDone done;
    void *data;
} Search;

/* What is left of a text whatever accounting's database does to quotes and to other alphabets. */
static char *plain_part(const char *text)
{
    GString *plain = g_string_new(NULL);
    for (; text && *text; text++)
        if (g_ascii_isalnum(*text) || strchr("/._- ", *text))
            g_string_append_c(plain, *text);
    return g_string_free(plain, false);
}

static guint32 find_job(const Search *search, const GPtrArray *records)
{
    for (guint i = 0; records && i < records->len; i++) {
        const Record *record = records->pdata[i];
        g_autofree char *plain = plain_part(record->command ? record->command : record->submit_line);
        if (g_str_has_suffix(plain, search->script))
            return record->id;
    }
    return 0;
}

/* In this order, a job that leaves the queue meanwhile is still found. */
static void search_step(const SlurmReply *reply, void *data)
{
    Search *search = data;
    guint32 id = find_job(search, reply->records);
    search->queue_answered |= !reply->error;
    bool has_submit_line = slurm_release(link_info(search->link)->slurm_version) >= SLURM_SUBMIT_LINE;
    if (!id && !reply->error && has_submit_line && search->from < search->to) {
        gint64 from = search->from;
        search->from = MIN(from + DAY, search->to);
        slurm_account_window(search->link, from, search->from, search_step, search);
        return;
    }
    SearchReply result = {
        .id = id,
        .queue_answered = search->queue_answered,
        .all_answered = search->queue_answered && (!reply->error || reply->error == -EOPNOTSUPP),
        .message = reply->message,
    };
    search->done(&result, search->data);
    g_free(search->script);
    g_free(search);
}

static Search *search_new(Link *link, const char *stage, gint64 from, gint64 to, SearchDone done, void *data)
{
    g_autofree char *script = g_strconcat(stage, script_suffix, NULL);
    Search *search = g_new(Search, 1);
    *search = (Search){
        .link = link,
        .script = plain_part(script),
        .from = from,
        .to = MIN(to, from + MAX_DAYS * DAY),
        .done = done,
        .data = data,
    };
    return search;
}

void search_start(Link *link, const char *stage, gint64 from, gint64 to, SearchDone done, void *data)
{
    slurm_queue(link, search_step, search_new(link, stage, from, to, done, data));
}

void search_account(Link *link, const char *stage, gint64 from, gint64 to, SearchDone done, void *data)
{
    search_step(&(SlurmReply){.message = ""}, search_new(link, stage, from, to, done, data));
}
