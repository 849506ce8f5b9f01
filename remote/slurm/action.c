/* scancel and scontrol. */
#include "remote/slurm/query.h"

#include <errno.h>
#include <string.h>

extern const char cancel_sh[], cancel_many_sh[];

typedef struct {
    const char *script;  /* "$1" is the target and "$2" the argument */
    const char *pattern; /* that the argument must match, or NULL */
    const char *hint;    /* for one that does not */
} ActionKind;

static const ActionKind kinds[] = {
    [ACTION_CANCEL] = {"scancel \"$1\""},
    [ACTION_CANCEL_UNLESS_CRON] = {cancel_sh},
    [ACTION_CANCEL_MANY] = {cancel_many_sh, "^[a-z]*\\z", "that is no state"},
    [ACTION_HOLD] = {"scontrol uhold \"$1\""},
    [ACTION_RELEASE] = {"scontrol release \"$1\""},
    [ACTION_REQUEUE] = {"scontrol requeue \"$1\""},
    /* Only when verbose does scancel say that there was nothing to signal. */
    [ACTION_SIGNAL] = {"scancel --verbose --full --signal=\"$2\" \"$1\"", "^[a-z0-9]+\\z",
                       "that is no signal: write its name or number, such as USR1"},
    /* scontrol takes JobId under any abbreviation, and would change that job instead. */
    [ACTION_UPDATE] = {"scontrol update JobId=\"$1\" \"$2\"",
                       "^(?!j(o(b(id?)?)?)?[-+]?=)[a-z][a-z0-9_/-]*\\+?=",
                       "that is no change to this job: write KEY=VALUE, such as TimeLimit=30"},
};

static const char refuse_protected[] = "if [ -e " PROTECTED_FILE(
    "${1%%[_+,]*}") " ]; then\n"
                    "echo 'the job was protected from another machine; `echo unprotect > ctl` first' >&2; exit 1; fi\n";

typedef struct {
    Action action;
    bool whole;          /* the target is a job, not some of its tasks */
    const char *refusal; /* if it was never sent */
    SlurmDone done;
    void *data;
} ActionCall;

/* The lines that say why it failed. scancel often exits with 0 all the same. */
static char *find_complaints(const ActionCall *act, const LinkReply *reply)
{
    bool cancel = act->action <= ACTION_CANCEL_MANY;
    bool scancel = cancel || act->action == ACTION_SIGNAL;
    g_autofree char *out = text_from_bytes(reply->out);
    g_autofree char *text = g_strjoin("\n", reply->err, out, NULL);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    GString *complaints = g_string_new(NULL);
    bool ended = false;
    for (char **line = lines; *line; line++) {
        bool chatter = scancel && g_str_has_prefix(*line, "scancel: ") && !strstr(*line, "error: ") &&
                       !strstr(*line, "fatal: ");
        bool about_job = scancel && strstr(*line, "error: ") && strstr(*line, "job");
        if (cancel &&
            (strstr(*line, "already completing or completed") || strstr(*line, "Invalid job id specified")))
            ended = true;
        else if (**line && !chatter && (reply->status != 0 || about_job))
            g_string_append_printf(complaints, complaints->len ? "\n%s" : "%s", *line);
    }
    if (reply->status != 0 && !complaints->len && !ended)
        g_string_printf(complaints, "%s failed with status %d", scancel ? "scancel" : "scontrol",
                        reply->status);
    return g_string_free(complaints, false);
}

/*
 * For a whole array, scontrol prints "TASKS: WORDS" for each outcome. Older releases give success in the
 * words of errno 0, and newer ones leave it out. NULL if the complaints are of another kind.
 */
static char *describe_parts(const char *complaints, bool *partial)
{
    g_autoptr(GString) changed = g_string_new(NULL), unchanged = g_string_new(NULL);
    g_auto(GStrv) lines = g_strsplit(complaints, "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *words = strstr(*line, ": ");
        if (!words || !g_regex_match_simple("^[0-9]+_[^ ]+: ", *line, G_REGEX_RAW, 0))
            return NULL;
        if (g_str_equal(words, ": No error") || g_str_equal(words, ": Success"))
            g_string_append_printf(changed, "%s%.*s", changed->len ? ", " : "", (int)(words - *line), *line);
        else
            g_string_append_printf(unchanged, "; not changed: %s", *line);
    }
    *partial = changed->len > 0;
    return g_strconcat(
        "changed: ", *partial ? changed->str : "any waiting or running task that is not named here",
        unchanged->str, NULL);
}

static void act_answered(const LinkReply *reply, void *data)
{
    g_autofree ActionCall *act = data;
    SlurmReply result = slurm_reply_from(reply);
    g_autofree char *complaints = reply->error ? NULL : find_complaints(act, reply);
    if (complaints) {
        result.message = complaints;
        if (!*complaints)
            result.error = 0;
        else if (slurm_says_unanswered(complaints) || (reply->status > 128 && reply->status < 160))
            result.error = -ETIMEDOUT;
        else if (slurm_says_unreachable(complaints) || reply->status == 127)
            result.error = -EIO;
        else
            result.error = -EPERM;
    }
    g_autofree char *out = text_from_bytes(reply->out);
    if (!result.error)
        result.message = out;
    g_autofree char *parts =
        result.error == -EPERM && act->whole ? describe_parts(complaints, &result.partial) : NULL;
    if (parts)
        result.message = parts;
    act->done(&result, act->data);
}

static gboolean act_refuse(void *data)
{
    g_autofree ActionCall *act = data;
    act->done(&(SlurmReply){.error = -EPERM, .message = act->refusal}, act->data);
    return G_SOURCE_REMOVE;
}

static bool matches(const char *pattern, const char *text)
{
    return text && g_regex_match_simple(pattern, text, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

/* NULL if `target` names no job. scancel cannot read steps such as 1-9:2, so they are written out. */
static char *spell_target(const char *target)
{
    if (matches("^[1-9][0-9]*([_+][0-9]+|(,[1-9][0-9]*)*+)\\z", target))
        return g_strdup(target);
    if (!matches("^[1-9][0-9]*_\\[", target))
        return NULL;
    size_t id_length = strcspn(target, "_");
    g_autoptr(Ranges) tasks = ranges_parse(target + id_length + 1);
    if (!tasks)
        return NULL;

    GString *out = g_string_new_len(target, (gssize)id_length + 2);
    for (int task = -1; (task = ranges_next(tasks, task)) >= 0;) {
        int first = task;
        while (ranges_has(tasks, task + 1))
            task++;
        g_string_append_printf(out, "%d", first);
        if (task > first)
            g_string_append_printf(out, "-%d", task);
        g_string_append_c(out, ',');
    }
    out->str[out->len - 1] = ']';
    return g_string_free(out, false);
}

void slurm_act(Link *link, Action action, const char *target, const char *argument, SlurmDone done,
               void *data)
{
    const ActionKind *kind = &kinds[action];
    g_autofree char *spelled = action == ACTION_CANCEL_MANY ? g_strdup(target) : spell_target(target);
    ActionCall *act = g_new(ActionCall, 1);
    *act = (ActionCall){.action = action, .whole = !strchr(target, '_'), .done = done, .data = data};
    if (!spelled || (kind->pattern && !matches(kind->pattern, argument))) {
        act->refusal = spelled ? kind->hint : "that is no job id";
        g_idle_add_full(G_PRIORITY_DEFAULT, act_refuse, act, NULL);
        return;
    }
    bool guarded = action <= ACTION_CANCEL_UNLESS_CRON && g_strcmp0(argument, CANCEL_UNLESS_PROTECTED) == 0;
    g_autofree char *script = g_strconcat(guarded ? refuse_protected : "", kind->script, NULL);
    LinkRequest request = {
        .lane = LANE_SLURM,
        .priority = PRIORITY_ACTION,
        .script = script,
        .args = (const char *const[]){spelled, kind->pattern ? argument : NULL, NULL},
        .changes = true,
    };
    slurm_request(link, &request, act_answered, act);
}
