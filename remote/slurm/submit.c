/* This machine's side of a submission; claim.sh is the cluster's. */
#include "remote/slurm/submit.h"

#include "remote/base/text.h"
#include "remote/base/work.h"
#include "remote/slurm/search.h"
#include "remote/slurm/staged.h"
#include "remote/slurm/values.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

extern const char claim_sh[], detach_sh[], sbatch_sh[];

enum {
    WORK_LIMIT = 20 * 60,  /* seconds for unpacking, `prepare` and sbatch together */
    GRACE = 60,            /* seconds after sbatch's end in which slurmctld may still take the job */
    CLOCK_SLACK = 15 * 60, /* seconds by which the clocks involved may differ */
    MAX_MESSAGE = 16 * 1024,
    MAX_ANSWER = 16 << 20,
};

typedef struct {
    Link *link;
    char *stage, *token;
    const char *verb; /* what the caller wants: "submit", "test" or "withdraw" */
    GPtrArray *tail;  /* of char *: claim.sh's arguments after TOKEN */
    GBytes *payload;
    gint64 first_sent;
    bool wants_script, sent;
    void (*await_queue)(QueueSeen seen, void *search, void *data);
    SubmitDone done;
    void *data;

    /* From the latest answer. */
    GString *message;
    GPtrArray *warnings; /* of char * */
    char *script;
    gint64 numbers[3];

    /* The search of Slurm's records. */
    gint64 from, to;
    SearchDone searched;
    guint32 found;
} Errand;

static void errand_end(Errand *errand, SubmitOutcome outcome, guint32 id, const char *message)
{
    g_autofree char *words = g_strstrip(g_strndup(message, MAX_MESSAGE));
    g_ptr_array_add(errand->warnings, NULL);
    SubmitReply reply = {
        .outcome = outcome,
        .untouched = outcome == SUBMIT_LATER && !errand->sent,
        .id = id,
        .message = words,
        .script = errand->script,
        .warnings = (GStrv)errand->warnings->pdata,
    };
    errand->done(&reply, errand->data);

    g_free(errand->stage);
    g_free(errand->token);
    g_ptr_array_unref(errand->tail);
    g_bytes_unref(errand->payload);
    g_string_free(errand->message, true);
    g_ptr_array_unref(errand->warnings);
    g_free(errand->script);
    g_free(errand);
}

static void errand_send(Errand *errand, const char *verb, const char *token, LinkDone done)
{
    g_autofree char *limit = g_strdup_printf("%d", WORK_LIMIT);
    g_autoptr(GPtrArray) args = g_ptr_array_new();
    const char *head[] = {verb, errand->stage, limit, token, errand->wants_script ? "yes" : ""};
    for (size_t i = 0; i < G_N_ELEMENTS(head); i++)
        g_ptr_array_add(args, (char *)head[i]);
    g_ptr_array_extend(args, errand->tail, NULL, NULL);
    g_ptr_array_add(args, NULL);

    /* The link sends a script once for each connection, and an argument each time. */
    g_autofree char *whole = g_strconcat(sbatch_sh, claim_sh, NULL), *claim = g_shell_quote(whole);
    g_autofree char *script = g_strdup_printf("set -- %s \"$@\"\n%s", claim, detach_sh);
    bool wanted = strcmp(verb, errand->verb) == 0;
    /* Not slurm_request(): what that exports would reach the job. */
    LinkRequest request = {
        .lane = LANE_SLURM,
        .script = script,
        .args = (const char *const *)args->pdata,
        .payload = wanted ? errand->payload : NULL,
        .max_output = MAX_ANSWER,
        .changes = wanted,
    };
    link_request(errand->link, &request, done, errand);
    if (wanted)
        g_clear_pointer(&errand->payload, g_bytes_unref);
}

static void errand_answered(const LinkReply *reply, void *data);

static void queue_seen(guint32 id, const char *error, void *data)
{
    Errand *errand = data;
    if (id || error)
        errand->searched(&(SearchReply){.id = id, .message = error ? error : ""}, errand);
    else
        search_account(errand->link, errand->stage, errand->from, errand->to, errand->searched, errand);
}

static void search(Errand *errand, gint64 from, gint64 to, SearchDone searched)
{
    errand->from = from;
    errand->to = to;
    errand->searched = searched;
    if (errand->await_queue)
        errand->await_queue(queue_seen, errand, errand->data);
    else
        search_start(errand->link, errand->stage, from, to, searched, errand);
}

static void receipt_written(const LinkReply *reply, void *data)
{
    Errand *errand = data;
    errand_end(errand, SUBMIT_ACCEPTED, errand->found, "");
}

/* If the search found the job, leaves its id as the receipt, which outlasts Slurm's memory. */
static bool adopt(Errand *errand, const SearchReply *reply)
{
    if (!reply->id)
        return false;
    errand->found = reply->id;
    g_autofree char *id = g_strdup_printf("%u", reply->id);
    errand_send(errand, "adopt", id, receipt_written);
    return true;
}

static void unsure_searched(const SearchReply *reply, void *data)
{
    Errand *errand = data;
    if (adopt(errand, reply))
        return;
    /* The time since sbatch's end was taken before Slurm was asked. */
    bool lost = reply->all_answered && errand->numbers[2] >= GRACE;
    if (errand->message->len)
        g_string_append(g_string_truncate(errand->message, errand->message->len - 1), "; ");
    if (!reply->all_answered)
        g_string_append(errand->message, reply->message);
    else if (lost)
        g_string_append(errand->message, "sbatch was started, but neither it nor Slurm's records name a job; "
                                         "check with squeue before you submit it again");
    else
        g_string_append(errand->message, "waiting to see whether Slurm took the job");
    errand_end(errand, lost ? SUBMIT_LOST : SUBMIT_LATER, 0, errand->message->str);
}

/* The numbers are the cluster's time, the seconds since the turn began, and those since sbatch ended. */
static void on_unsure(Errand *errand)
{
    gint64 now = errand->numbers[0];
    search(errand, now - errand->numbers[1] - CLOCK_SLACK, now + CLOCK_SLACK, unsure_searched);
}

/* sbatch may have queued the job and still not return, as with `#SBATCH --wait`. */
static void on_running(Errand *errand)
{
    search(errand, 0, 0, unsure_searched);
}

/* For a folder that shows no sign of an attempt: it may have been deleted, or its disk may be away. */
static void search_without_claim(Errand *errand, SearchDone done)
{
    gint64 now = clock_epoch(), since = errand->first_sent ? errand->first_sent : now;
    search(errand, since - CLOCK_SLACK, now + CLOCK_SLACK, done);
}

static void open_searched(const SearchReply *reply, void *data)
{
    Errand *errand = data;
    if (reply->id)
        errand_end(errand, SUBMIT_ACCEPTED, reply->id, "");
    else if (reply->queue_answered)
        errand_send(errand, errand->verb, errand->token, errand_answered);
    else
        errand_end(errand, SUBMIT_LATER, 0, reply->message);
}

/* The number is the turn that would come next. */
static void on_open(Errand *errand)
{
    if (!errand->payload)
        errand_end(errand, SUBMIT_LATER, 0, "the cluster's answer made no sense");
    else if (errand->numbers[0] == 1)
        search_without_claim(errand, open_searched);
    else
        errand_send(errand, errand->verb, errand->token, errand_answered);
}

static void blocked_searched(const SearchReply *reply, void *data)
{
    Errand *errand = data;
    SubmitOutcome outcome = strcmp(errand->verb, "withdraw") == 0 ? SUBMIT_WITHDRAWN : SUBMIT_REFUSED;
    if (reply->id)
        errand_end(errand, SUBMIT_ACCEPTED, reply->id, "");
    else
        errand_end(errand, reply->queue_answered ? outcome : SUBMIT_LATER, 0, errand->message->str);
}

static void on_blocked(Errand *errand)
{
    g_string_append(errand->message,
                    "Make room there, or set `stage_dir` to a folder that you can write to.");
    search_without_claim(errand, blocked_searched);
}

typedef struct {
    const char *word;
    SubmitOutcome outcome;
    const char *message;             /* for an answer without one */
    void (*proceed)(Errand *errand); /* where the word is not yet an outcome */
} Verdict;

static const Verdict verdicts[] = {
    {"accepted", SUBMIT_ACCEPTED, ""},
    {"refused", SUBMIT_REFUSED, "the job was refused, and the cluster had no room to keep the reason"},
    {"withdrawn", SUBMIT_WITHDRAWN, ""},
    {"later", SUBMIT_LATER, ""},
    {"void", SUBMIT_LATER, ""},
    {"unsure", .proceed = on_unsure},
    {"running", .proceed = on_running},
    {"open", .proceed = on_open},
    {"blocked", .proceed = on_blocked},
};

static const Verdict *read_verdict(Errand *errand, const char *line)
{
    if (!g_str_has_suffix(line, " ."))
        return NULL;
    g_auto(GStrv) words = g_strsplit(line, " ", G_N_ELEMENTS(errand->numbers) + 2);
    for (size_t i = 0; i < G_N_ELEMENTS(errand->numbers); i++)
        errand->numbers[i] = i + 1 < g_strv_length(words) ? value_number(words[i + 1], G_MAXUINT32) : 0;
    for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++)
        if (strcmp(words[0], verdicts[i].word) == 0)
            return &verdicts[i];
    return NULL;
}

static const Verdict *read_answer(Errand *errand, GBytes *out)
{
    g_string_truncate(errand->message, 0);
    g_ptr_array_set_size(errand->warnings, 0);
    g_autofree char *text = text_from_bytes(out);
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        const Verdict *verdict = NULL;
        if (g_str_has_prefix(line, "say "))
            g_string_append_printf(errand->message, "%s\n", line + strlen("say "));
        else if (g_str_has_prefix(line, "warning "))
            g_ptr_array_add(errand->warnings, g_strdup(line + strlen("warning ")));
        else
            verdict = read_verdict(errand, line);
        if (verdict) {
            text_set(&errand->script, errand->wants_script && end[1] ? end + 1 : NULL);
            return verdict;
        }
    }
    return NULL;
}

static void errand_answered(const LinkReply *reply, void *data)
{
    Errand *errand = data;
    errand->sent |= reply->error != -EHOSTUNREACH;
    const Verdict *verdict = reply->error ? NULL : read_answer(errand, reply->out);
    if (!verdict)
        errand_end(errand, SUBMIT_LATER, 0, *reply->err ? reply->err : "the submission was interrupted");
    else if (verdict->proceed)
        verdict->proceed(errand);
    else
        errand_end(errand, verdict->outcome, verdict->outcome == SUBMIT_ACCEPTED ? errand->numbers[0] : 0,
                   errand->message->len ? errand->message->str : verdict->message);
}

static Errand *errand_new(Link *link, const char *verb, const SubmitOrder *submission, SubmitDone done,
                          void *data)
{
    Errand *errand = g_new(Errand, 1);
    *errand = (Errand){
        .link = link,
        .stage = g_strdup(submission->stage),
        .token = g_uuid_string_random(),
        .verb = verb,
        .tail = g_ptr_array_new_with_free_func(g_free),
        .first_sent = submission->first_sent,
        .wants_script = submission->return_script,
        .await_queue = submission->await_queue,
        .done = done,
        .data = data,
        .message = g_string_new(NULL),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    g_ptr_array_add(errand->tail, g_strdup(submission->directory ? submission->directory : ""));
    g_ptr_array_add(errand->tail, g_strdup(submission->dependency ? submission->dependency : ""));
    for (const char *const *arg = submission->args; arg && *arg; arg++)
        g_ptr_array_add(errand->tail, g_strdup(*arg));
    return errand;
}

/* What can never be sent would otherwise be tried for ever. */
static char *find_fault(const SubmitOrder *submission)
{
    enum {
        MAX_ARGUMENT = 100 * 1024,
        MAX_ARGUMENTS = 1024 * 1024
    };
    size_t total = submission->dependency ? strlen(submission->dependency) : 0, longest = total;
    for (const char *const *arg = submission->args; arg && *arg; arg++) {
        longest = MAX(longest, strlen(*arg));
        total += strlen(*arg) + sizeof(char *);
    }
    if (longest > MAX_ARGUMENT || total > MAX_ARGUMENTS)
        return g_strdup("the options are too long for sbatch's command line; shorten the longest");
    if (submission->dependency && strchr(submission->dependency, '\n'))
        return g_strdup("`dependency` has several lines; write it on one");
    if (*submission->stage != '/')
        return g_strdup("the staging folder is no absolute path; check `stage_dir`");
    return NULL;
}

static gboolean errand_refuse(void *data)
{
    Errand *errand = data;
    errand_end(errand, SUBMIT_REFUSED, 0, errand->message->str);
    return G_SOURCE_REMOVE;
}

void slurm_submit(Link *link, const SubmitOrder *submission, SubmitDone done, void *data)
{
    Errand *errand = errand_new(link, submission->test_only ? "test" : "submit", submission, done, data);
    const char *prepare = submission->prepare ? submission->prepare : "";
    g_autoptr(GBytes) text =
        text_to_bytes(g_strdup_printf("# %s %s\n%s\n", errand->token, *prepare ? "yes" : "no", prepare));
    StagedFile last = {STAGE_PRIVATE "/prepare", S_IFREG | 0600, 0, text};

    g_autofree char *refusal = find_fault(submission);
    if (!refusal)
        errand->payload = staged_pack(submission->files, &last, &refusal);
    if (refusal) {
        g_string_assign(errand->message, refusal);
        g_idle_add_full(G_PRIORITY_DEFAULT, errand_refuse, errand, NULL);
        return;
    }
    errand_send(errand, submission->first_sent ? "look" : errand->verb, errand->token, errand_answered);
}

void slurm_withdraw(Link *link, const SubmitOrder *submission, SubmitDone done, void *data)
{
    Errand *errand = errand_new(link, "withdraw", submission, done, data);
    errand_send(errand, errand->verb, errand->token, errand_answered);
}
