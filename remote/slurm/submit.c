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
    char *stage, *token, *refusal;
    char *folder;     /* the one with the script that sbatch is given */
    const char *verb; /* what the caller wants: "submit", "follow", "test" or "withdraw" */
    GPtrArray *tail;  /* of char *: claim.sh's arguments after TOKEN */
    GPtrArray *files; /* of StagedFile, or NULL */
    GBytes *prepare;  /* until the files have been sent */
    gint64 first_sent;
    unsigned at_once;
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
} Claim;

static void claim_end(Claim *claim, SubmitOutcome outcome, guint32 id, const char *message)
{
    g_autofree char *words = g_strstrip(g_strndup(message, MAX_MESSAGE));
    g_ptr_array_add(claim->warnings, NULL);
    SubmitReply reply = {
        .outcome = outcome,
        .untouched = outcome == SUBMIT_LATER && !claim->sent,
        .id = id,
        .message = words,
        .script = claim->script,
        .warnings = (GStrv)claim->warnings->pdata,
    };
    claim->done(&reply, claim->data);

    g_free(claim->stage);
    g_free(claim->folder);
    g_free(claim->token);
    g_free(claim->refusal);
    g_ptr_array_unref(claim->tail);
    g_clear_pointer(&claim->files, g_ptr_array_unref);
    g_bytes_unref(claim->prepare);
    g_string_free(claim->message, true);
    g_ptr_array_unref(claim->warnings);
    g_free(claim->script);
    g_free(claim);
}

static gboolean claim_refuse(void *data)
{
    Claim *claim = data;
    claim_end(claim, SUBMIT_REFUSED, 0, claim->refusal);
    return G_SOURCE_REMOVE;
}

/* The files are packed only for the request that carries them, which a repeat seldom needs. */
static void claim_send(Claim *claim, const char *verb, const char *token, LinkDone done)
{
    bool wanted = strcmp(verb, claim->verb) == 0;
    g_autoptr(GBytes) prepare = wanted ? g_steal_pointer(&claim->prepare) : NULL;
    StagedFile last = {STAGE_PRIVATE "/prepare", S_IFREG | 0600, 0, prepare};
    g_autoptr(GBytes) payload =
        prepare && !claim->refusal ? staged_pack(claim->files, &last, &claim->refusal) : NULL;
    if (claim->refusal) {
        g_idle_add_full(G_PRIORITY_DEFAULT, claim_refuse, claim, NULL);
        return;
    }
    g_autofree char *limit = g_strdup_printf("%d", WORK_LIMIT);
    g_autoptr(GPtrArray) args = g_ptr_array_new();
    const char *head[] = {verb, claim->stage, limit, token, claim->wants_script ? "yes" : ""};
    for (size_t i = 0; i < G_N_ELEMENTS(head); i++)
        g_ptr_array_add(args, (char *)head[i]);
    g_ptr_array_extend(args, claim->tail, NULL, NULL);
    g_ptr_array_add(args, NULL);

    /* The link sends a script once for each connection, and an argument each time. */
    g_autofree char *whole = g_strconcat(sbatch_sh, claim_sh, NULL), *quoted = g_shell_quote(whole);
    g_autofree char *script = g_strdup_printf("set -- %s \"$@\"\n%s", quoted, detach_sh);
    /* Not slurm_request(): what that exports would reach the job. */
    LinkRequest request = {
        .lane = LANE_SUBMIT,
        .script = script,
        .args = (const char *const *)args->pdata,
        .payload = payload,
        .max_output = MAX_ANSWER,
        .changes = wanted,
        /* Only a request that may run sbatch waits for those that do. */
        .at_once = payload ? claim->at_once : G_MAXINT16,
    };
    link_request(claim->link, &request, done, claim);
}

static void claim_answered(const LinkReply *reply, void *data);

static void queue_seen(guint32 id, const char *error, void *data)
{
    Claim *claim = data;
    if (id || error)
        claim->searched(&(SearchReply){.id = id, .message = error ? error : ""}, claim);
    else
        search_account(claim->link, claim->folder, claim->from, claim->to, claim->searched, claim);
}

static void search(Claim *claim, gint64 from, gint64 to, SearchDone searched)
{
    claim->from = from;
    claim->to = to;
    claim->searched = searched;
    if (claim->await_queue)
        claim->await_queue(queue_seen, claim, claim->data);
    else
        search_start(claim->link, claim->folder, from, to, searched, claim);
}

static void receipt_written(const LinkReply *reply, void *data)
{
    Claim *claim = data;
    claim_end(claim, SUBMIT_ACCEPTED, claim->found, "");
}

/* If the search found the job, leaves its id as the receipt, which outlasts Slurm's memory. */
static bool adopt(Claim *claim, const SearchReply *reply)
{
    if (!reply->id)
        return false;
    claim->found = reply->id;
    g_autofree char *id = g_strdup_printf("%u", reply->id);
    claim_send(claim, "adopt", id, receipt_written);
    return true;
}

static void unsure_searched(const SearchReply *reply, void *data)
{
    Claim *claim = data;
    if (adopt(claim, reply))
        return;
    /* The time since sbatch's end was taken before Slurm was asked. */
    bool lost = reply->all_answered && claim->numbers[2] >= GRACE;
    if (claim->message->len)
        g_string_append(g_string_truncate(claim->message, claim->message->len - 1), "; ");
    if (!reply->all_answered)
        g_string_append(claim->message, reply->message);
    else if (lost)
        g_string_append(claim->message,
                        "sbatch was started, but gave no job id, and Slurm has no record of the job; "
                        "check with squeue before you submit it again");
    else
        g_string_append(claim->message, "waiting to see whether Slurm took the job");
    claim_end(claim, lost ? SUBMIT_LOST : SUBMIT_LATER, 0, claim->message->str);
}

/* The numbers are the cluster's time, the seconds since the turn began, and those since sbatch ended. */
static void on_unsure(Claim *claim)
{
    gint64 now = claim->numbers[0];
    search(claim, now - claim->numbers[1] - CLOCK_SLACK, now + CLOCK_SLACK, unsure_searched);
}

/* sbatch may have queued the job and still not return, as with `#SBATCH --wait`. */
static void on_running(Claim *claim)
{
    search(claim, 0, 0, unsure_searched);
}

/* For a folder that shows no sign of an attempt: it may have been deleted, or its disk may be away. */
static void search_without_claim(Claim *claim, SearchDone done)
{
    gint64 now = clock_epoch(), since = claim->first_sent ? claim->first_sent : now;
    search(claim, since - CLOCK_SLACK, now + CLOCK_SLACK, done);
}

static void open_searched(const SearchReply *reply, void *data)
{
    Claim *claim = data;
    if (reply->id)
        claim_end(claim, SUBMIT_ACCEPTED, reply->id, "");
    else if (reply->queue_answered)
        claim_send(claim, claim->verb, claim->token, claim_answered);
    else
        claim_end(claim, SUBMIT_LATER, 0, reply->message);
}

/* The number is the turn that would come next. */
static void on_open(Claim *claim)
{
    if (!claim->prepare)
        claim_end(claim, SUBMIT_LATER, 0, "the cluster's answer made no sense");
    else if (claim->numbers[0] == 1)
        search_without_claim(claim, open_searched);
    else
        claim_send(claim, claim->verb, claim->token, claim_answered);
}

static void blocked_searched(const SearchReply *reply, void *data)
{
    Claim *claim = data;
    SubmitOutcome outcome = strcmp(claim->verb, "withdraw") == 0 ? SUBMIT_WITHDRAWN : SUBMIT_REFUSED;
    if (reply->id)
        claim_end(claim, SUBMIT_ACCEPTED, reply->id, "");
    else
        claim_end(claim, reply->queue_answered ? outcome : SUBMIT_LATER, 0, claim->message->str);
}

static void on_blocked(Claim *claim)
{
    g_string_append(claim->message, "Make room there, or set `stage_dir` to a folder that you can write to.");
    search_without_claim(claim, blocked_searched);
}

typedef struct {
    const char *word;
    SubmitOutcome outcome;
    const char *message;           /* for an answer without one */
    void (*proceed)(Claim *claim); /* where the word is not yet an outcome */
} Verdict;

static const Verdict verdicts[] = {
    {"accepted", SUBMIT_ACCEPTED, ""},
    {"refused", SUBMIT_REFUSED, "the job was refused, and the cluster had no room to keep the reason"},
    {"withdrawn", SUBMIT_WITHDRAWN, ""},
    {"later", SUBMIT_LATER, ""},
    {"void", SUBMIT_LATER, ""},
    {"early", SUBMIT_EARLY, ""},
    {"unsure", .proceed = on_unsure},
    {"running", .proceed = on_running},
    {"open", .proceed = on_open},
    {"blocked", .proceed = on_blocked},
};

static const Verdict *read_verdict(Claim *claim, const char *line)
{
    if (!g_str_has_suffix(line, " ."))
        return NULL;
    g_auto(GStrv) words = g_strsplit(line, " ", G_N_ELEMENTS(claim->numbers) + 2);
    for (size_t i = 0; i < G_N_ELEMENTS(claim->numbers); i++)
        claim->numbers[i] = i + 1 < g_strv_length(words) ? value_number(words[i + 1], G_MAXUINT32) : 0;
    for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++)
        if (strcmp(words[0], verdicts[i].word) == 0)
            return &verdicts[i];
    return NULL;
}

static const Verdict *read_answer(Claim *claim, GBytes *out)
{
    g_string_truncate(claim->message, 0);
    g_ptr_array_set_size(claim->warnings, 0);
    g_autofree char *text = text_from_bytes(out);
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        const Verdict *verdict = NULL;
        if (g_str_has_prefix(line, "say "))
            g_string_append_printf(claim->message, "%s\n", line + strlen("say "));
        else if (g_str_has_prefix(line, "warning "))
            g_ptr_array_add(claim->warnings, g_strdup(line + strlen("warning ")));
        else
            verdict = read_verdict(claim, line);
        if (verdict) {
            text_set(&claim->script, claim->wants_script && end[1] ? end + 1 : NULL);
            return verdict;
        }
    }
    return NULL;
}

static void claim_answered(const LinkReply *reply, void *data)
{
    Claim *claim = data;
    claim->sent |= reply->error != -EHOSTUNREACH;
    const Verdict *verdict = reply->error ? NULL : read_answer(claim, reply->out);
    if (!verdict)
        claim_end(claim, SUBMIT_LATER, 0, *reply->err ? reply->err : "the submission was interrupted");
    else if (verdict->proceed)
        verdict->proceed(claim);
    else
        claim_end(claim, verdict->outcome, verdict->outcome == SUBMIT_ACCEPTED ? claim->numbers[0] : 0,
                  claim->message->len ? claim->message->str : verdict->message);
}

static Claim *claim_new(Link *link, const char *verb, const SubmitOrder *submission, SubmitDone done,
                        void *data)
{
    Claim *claim = g_new(Claim, 1);
    *claim = (Claim){
        .link = link,
        .stage = g_strdup(submission->stage),
        .folder = g_strconcat(submission->stage, submission->piece ? "/" STAGE_PRIVATE "/" : NULL,
                              submission->piece, NULL),
        .token = g_uuid_string_random(),
        .verb = verb,
        .tail = g_ptr_array_new_with_free_func(g_free),
        .first_sent = submission->first_sent,
        .at_once = MAX(submission->at_once, 1),
        .wants_script = submission->return_script,
        .await_queue = submission->await_queue,
        .done = done,
        .data = data,
        .message = g_string_new(NULL),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    g_ptr_array_add(claim->tail, g_strdup(submission->piece ? submission->piece : ""));
    g_ptr_array_add(claim->tail, g_strdup(submission->directory ? submission->directory : ""));
    g_ptr_array_add(claim->tail, g_strdup(submission->dependency ? submission->dependency : ""));
    for (const char *const *arg = submission->args; arg && *arg; arg++)
        g_ptr_array_add(claim->tail, g_strdup(*arg));
    return claim;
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

void slurm_submit(Link *link, const SubmitOrder *submission, SubmitDone done, void *data)
{
    const char *verb = submission->test_only ? "test" : submission->follows_sync ? "follow" : "submit";
    Claim *claim = claim_new(link, verb, submission, done, data);
    const char *prepare = submission->prepare ? submission->prepare : "";
    claim->prepare =
        text_to_bytes(g_strdup_printf("# %s %s\n%s\n", claim->token, *prepare ? "yes" : "no", prepare));
    claim->files = submission->files ? g_ptr_array_ref(submission->files) : NULL;
    claim->refusal = find_fault(submission);
    claim_send(claim, submission->first_sent ? "look" : claim->verb, claim->token, claim_answered);
}

void slurm_withdraw(Link *link, const SubmitOrder *submission, SubmitDone done, void *data)
{
    Claim *claim = claim_new(link, "withdraw", submission, done, data);
    claim_send(claim, claim->verb, claim->token, claim_answered);
}
