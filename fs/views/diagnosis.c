/* diagnosis: what Slurm says, the rule that fits, and the lines that show it. */
#include "cache/jobs/files.h"
#include "fs/views/facts.h"
#include "fs/views/format.h"
#include "fs/views/gpus.h"
#include "fs/views/rules.h"
#include "remote/base/object.h"

#include <string.h>

enum {
    MOST_CAUSES = 8,
    LONGEST_CAUSE = 80,
    MOST_KNOWN_CAUSES = 20000,
    EVIDENCE_LINES = 4,
    LOG_END_LINES = 15,
    TRACEBACK_LINES = 30,
};

/* States that need no rule. */
static const struct {
    const char *state, *words;
} plain[] = {
    {"DRAFT",
     "It is a draft: nothing has been submitted. Save a spec.yaml here, or run `echo submit > ctl`."},
    {"REJECTED", "It was rejected, so nothing was submitted. Fix the cause, and save spec.yaml again."},
    {"SUBMITTING",
     "It is on its way to Slurm, and will be submitted once. If that takes long, see connection."},
    {"CONFIGURING", "It has its nodes, and waits for them to boot."},
    {"RUNNING", "It is running. See stdout for its output and usage for its figures."},
    {"COMPLETING", "It has stopped, and Slurm is cleaning up its nodes."},
    {"SUSPENDED", "Slurm or an administrator has suspended it; it keeps its memory until it resumes."},
    {"STOPPED", "It was stopped by a signal. Run `echo signal CONT > ctl` to resume it."},
    {"COMPLETED", "It completed with exit status 0."},
    {"UNKNOWN",
     "The cluster has no record of how it ended, or of whether it ran. It will not be sent again unless you run `echo resubmit > ctl`."},
};

static const char *plain_words(const char *state)
{
    for (size_t i = 0; i < G_N_ELEMENTS(plain); i++)
        if (g_str_equal(plain[i].state, state))
            return plain[i].words;
    return NULL;
}

static void write_fact(GString *out, const char *label, const char *text)
{
    g_autofree char *lines = g_strchomp(text_printable_lines(text));
    if (*lines)
        g_string_append_printf(out, "%s: %s\n", label, lines);
}

static char *describe_exit_status(int status)
{
    g_autofree char *signal = format_signal(status - 128);

    if (g_str_has_prefix(signal, "SIG"))
        return g_strdup_printf("%d, which is how a shell reports %s", status, signal);
    return status > 0 ? g_strdup_printf("%d", status) : NULL;
}

static void write_slurm_facts(GString *out, const Record *record)
{
    g_autofree char *start =
        record->expected_start && !record->started ? text_time(record->expected_start) : NULL;
    g_autofree char *status = describe_exit_status(record->exit_code);
    g_autofree char *name = record->signal > 0 ? format_signal(record->signal) : NULL;
    bool about_time =
        state_of(record->state) == STATE_TIMEOUT ||
        (record->reason && g_regex_match(rules_regex("TimeLimit|MaxWall"), record->reason, 0, NULL));
    g_autofree char *limit = about_time && record->time_limit ? format_clock(record->time_limit) : NULL;

    write_fact(out, "Slurm's reason", facts_reason_is_telling(record) ? record->reason : NULL);
    write_fact(out, "Dependency", record->dependency);
    write_fact(out, "Slurm's estimate of its start", start);
    write_fact(out, "Nodes", record->nodes);
    write_fact(out, "Time limit", limit);
    write_fact(out, "Exit status", status);
    write_fact(out, "Ended by", name);
}

typedef struct {
    char **first, **end;
} Lines;

/* The last `most` lines; with a `pattern`, those that match it, each once. */
static void write_lines(GString *out, const char *title, Lines lines, const char *pattern, guint most)
{
    g_autoptr(GPtrArray) shown = g_ptr_array_new();

    for (char **line = lines.end; line > lines.first && shown->len < most; line--)
        if (*line[-1] &&
            (!pattern || (g_regex_match(rules_regex(pattern), line[-1], 0, NULL) &&
                          !g_ptr_array_find_with_equal_func(shown, line[-1], g_str_equal, NULL))))
            g_ptr_array_insert(shown, 0, line[-1]);
    if (shown->len)
        g_string_append_printf(out, "\n%s:\n", title);
    for (guint i = 0; i < shown->len; i++)
        g_string_append_printf(out, "  | %s\n", (char *)shown->pdata[i]);
}

/* The last one, or no lines. torchrun adds a traceback of its own after the program's, which says nothing. */
static Lines find_traceback(Lines log)
{
    for (char **start = log.end; start > log.first; start--) {
        const char *head = strstr(start[-1], "Traceback (most recent call last)");
        if (!head)
            continue;
        size_t prefix = (size_t)(head - start[-1]);
        char **last = start;
        while (last < log.end && strlen(*last) > prefix && (*last)[prefix] == ' ')
            last++;
        if (last == log.end || !strstr(*last, "ChildFailedError"))
            return (Lines){start - 1, last + (last < log.end)};
    }
    return (Lines){NULL, NULL};
}

static void write_evidence(GString *out, const Rule *rule, Lines log, Lines traceback)
{
    const char *pattern = rule && !rule->needs_context ? rule->log : NULL;
    bool in_traceback =
        pattern && traceback.first && g_regex_match(rules_regex(pattern), traceback.end[-1], 0, NULL);

    if (pattern && !in_traceback)
        write_lines(out, "The log shows it", log, pattern, EVIDENCE_LINES);
    if (traceback.first)
        write_lines(out, "The last traceback", traceback, NULL, TRACEBACK_LINES);
    /* What follows an earlier traceback may be the real end. */
    if (!pattern)
        write_lines(out, "The log ends", (Lines){traceback.first ? traceback.end : log.first, log.end}, NULL,
                    LOG_END_LINES);
}

/* Both logs' ends as one printable text, NULL if neither is there. */
static char *join_logs(const json_t *logs, When *state)
{
    g_autoptr(GString) text = g_string_new(NULL);

    *state = json_array_size(logs) ? WHEN_NO_LOG : WHEN_ALWAYS;
    for (size_t i = 0; i < json_array_size(logs); i++) {
        const json_t *log = json_array_get(logs, i);
        const char *part = object_text(log, "text");
        if (part) {
            g_string_append(text, part);
            *state = WHEN_ALWAYS;
        } else if (*state == WHEN_NO_LOG && facts_is_node_local(object_text(log, "path"))) {
            *state = WHEN_LOCAL_LOG;
        }
    }
    return text->len ? text_printable_lines(text->str) : NULL;
}

/* Of DETAIL_LOG_END. An array's has those of several tasks; one that names no task is about the first. */
static json_t *logs_of(const json_t *found, int task, bool is_first)
{
    const json_t *all = json_object_get(found, "logs");
    json_t *logs = json_array();

    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *own = json_object_get(json_array_get(all, i), "task");
        if (own ? json_integer_value(own) == task : is_first)
            json_array_append(logs, json_array_get(all, i));
    }
    return logs;
}

static void explain(GString *out, const Record *record, const char *state, const json_t *found,
                    const json_t *logs)
{
    When log_state = WHEN_ALWAYS;
    g_autofree char *log = join_logs(logs, &log_state);
    if (log_state != WHEN_ALWAYS && json_is_true(json_object_get(found, "staged")))
        log_state = WHEN_NO_STAGED_LOG;
    const Rule *rule = rules_match(record, log, log_state);
    const char *words = plain_words(state);
    g_auto(GStrv) split = g_strsplit(log ? log : "", "\n", -1);
    Lines lines = {split, split + g_strv_length(split)}, traceback = find_traceback(lines);
    g_autoptr(GString) facts = g_string_new(NULL);

    if (words)
        format_append_paragraph(out, "%s", words);
    if (rule)
        format_append_paragraph(out, "%s", rule->finding);
    else if (!words && state_phase(state) == PHASE_PENDING)
        format_append_paragraph(out, record->reason ? "It waits, for the reason below."
                                                    : "It waits; Slurm has given no reason yet.");
    else if (!words && traceback.first)
        format_append_paragraph(out, "It failed, and its log holds a Python exception.");
    else if (!words)
        format_append_paragraph(out, "It is %s, and no known cause fits.", state);
    if (rule && rule->remedy)
        format_append_paragraph(out, "%s", rule->remedy);

    write_slurm_facts(facts, record);
    if (log_state != WHEN_ALWAYS)
        write_fact(facts, "No log at", object_text(json_array_get(logs, 0), "path"));
    else if (json_array_size(logs) && !log)
        write_fact(facts, "Log", "empty");
    for (size_t i = 0; i < json_array_size(logs); i++)
        if (json_is_true(json_object_get(json_array_get(logs, i), "doubtful")))
            write_fact(facts, "Last written outside this run, so perhaps another's log",
                       object_text(json_array_get(logs, i), "path"));
    if (facts->len)
        g_string_append_printf(out, "\n%s", facts->str);
    write_evidence(out, rule, lines, traceback);
}

/* The rule that fits, or NULL. `*exception` gets the last line of a traceback, or NULL. */
static const Rule *match_logs(const Record *record, const json_t *logs, char **exception)
{
    When log_state = WHEN_ALWAYS;
    g_autofree char *log = join_logs(logs, &log_state);
    const Rule *rule = rules_match(record, log, log_state);
    g_auto(GStrv) split = g_strsplit(log ? log : "", "\n", -1);
    Lines traceback = find_traceback((Lines){split, split + g_strv_length(split)});

    *exception = traceback.first ? g_strdup(traceback.end[-1]) : NULL;
    return rule;
}

/* What failures with one cause have in common. An exception's message often names the task, so only its type
 * counts. */
static char *cause_of(const Record *record, const json_t *logs)
{
    g_autofree char *exception = NULL;
    const Rule *rule = match_logs(record, logs, &exception);

    if (rule)
        return g_strdup(rule->finding);
    if (exception)
        return g_strndup(exception, strcspn(exception, ":"));
    return g_strdup_printf("%s %d %d", record->state, record->exit_code, record->signal);
}

static int by_size(const void *a, const void *b)
{
    return (int)ranges_count(*(Ranges *const *)b) - (int)ranges_count(*(Ranges *const *)a);
}

/* Of Ranges, the largest first. The tasks whose logs were not read go to `unread`, unless none was. */
static GPtrArray *group_failures(const Job *job, const Ranges *failed, const json_t *found, Ranges *unread)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)ranges_free);
    g_autoptr(GHashTable) by_cause = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    bool any_read = json_array_size(json_object_get(found, "logs"));

    for (int task = -1; (task = ranges_next(failed, task)) >= 0;) {
        g_autoptr(json_t) logs = logs_of(found, task, task == ranges_next(failed, -1));
        if (any_read && !json_array_size(logs)) {
            ranges_add(unread, task);
            continue;
        }
        g_autofree char *cause = cause_of(facts_record(job, task), logs);
        if (!g_hash_table_contains(by_cause, cause)) {
            g_ptr_array_add(groups, ranges_new());
            g_hash_table_insert(by_cause, g_strdup(cause), groups->pdata[groups->len - 1]);
        }
        ranges_add(g_hash_table_lookup(by_cause, cause), task);
    }
    g_ptr_array_sort(groups, by_size);
    return groups;
}

static void explain_failures(GString *out, const Job *job, const Ranges *failed, const json_t *found)
{
    g_autoptr(Ranges) others = ranges_new();
    g_autoptr(GPtrArray) groups = group_failures(job, failed, found, others);

    for (guint i = 0; i < groups->len; i++) {
        const Ranges *group = groups->pdata[i];
        int task = ranges_next(group, -1);
        g_autofree char *tasks = ranges_format(group);
        g_autoptr(json_t) logs = logs_of(found, task, task == ranges_next(failed, -1));
        if (i >= MOST_CAUSES) {
            ranges_unite(others, group);
            continue;
        }
        if (ranges_count(group) == 1)
            g_string_append_printf(out, "\nTask %d failed like this:\n", task);
        else
            g_string_append_printf(out, "\n%u tasks (%.60s%s) failed like task %d:\n", ranges_count(group),
                                   tasks, strlen(tasks) > 60 ? "..." : "", task);
        explain(out, facts_record(job, task), job_status(job, task), found, logs);
    }
    if (ranges_count(others))
        g_string_append_printf(out, "\n%u more have failed. Each has its own diagnosis in failed/.\n",
                               ranges_count(others));
    if (job->plan)
        g_string_append(
            out,
            "\n`echo resubmit failed > ctl` runs only the failed tasks again. If you fix the points themselves, add `reuse: true` and save.\n");
}

/* An array is explained by why its tasks wait, and by the causes of its failures. */
static void explain_tasks(GString *out, const Job *job, const json_t *found)
{
    g_autoptr(json_t) counts = facts_task_counts(job);
    g_autofree char *tasks = facts_describe_counts(counts);
    g_autoptr(Ranges) failed = details_failed_tasks(job);
    const Record *waiting = NULL;

    write_fact(out, "Tasks", tasks);
    for (guint i = 0; !waiting && i < job->groups->len; i++) {
        const Record *group = job->groups->pdata[i];
        waiting = state_of(group->state) == STATE_PENDING ? group : NULL;
    }
    if (waiting) {
        g_string_append(out, "\nThe tasks that wait:\n");
        explain(out, waiting, waiting->state, NULL, NULL);
    }
    if (ranges_count(failed)) {
        explain_failures(out, job, failed, found);
    } else if (!waiting) {
        Record whole = *facts_record(job, NO_TASK);
        whole.state = job_status(job, NO_TASK);
        explain(out, &whole, whole.state, NULL, NULL);
    }
    if (job->plan && (json_object_get(counts, "CANCELLED") || json_object_get(counts, "UNKNOWN")))
        g_string_append(
            out, "\n`echo resubmit unfinished > ctl` runs all that have not completed, the cancelled too.\n");
}

/* Of a failed job's log the rules speak; this is for one that is merely silent. */
static void write_missing_log(GString *out, const Job *job, int task, GBytes *log_end)
{
    g_autofree char *path = job_log_path(job, task, STREAM_OUT);

    if (!log_end && job_has_started(job, task) && facts_is_node_local(path))
        format_append_paragraph(
            out,
            "If stdout is empty: it goes to %s, which usually only the compute node can see. "
            "Set `output` to a path on a shared filesystem.",
            path);
}

/* Slurm speaks of ids; the spec had names. */
static void write_awaited(GString *out, const Job *job, int task)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (guint i = 0; job->plan && i < job->plan->after->len; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "",
                               ((const After *)job->plan->after->pdata[i])->name);
    if (facts_record(job, task)->dependency && !job_has_started(job, task))
        write_fact(out, "Its `after` names", names->str);
}

static void write_unsynced(GString *out, const Job *job, GBytes *log_end)
{
    g_autofree char *logs = job->plan && job->plan->sync ? text_from_bytes(log_end) : NULL;

    if (!logs || !(strstr(logs, "No such file") || strstr(logs, "[Errno 2]")))
        return;
    g_string_append_c(out, '\n');
    format_append_paragraph(
        out,
        "The log says that a file is missing. If your computer has it, a .gitignore may have kept `sync` from sending it. Send it with "
        "`exclude: [\"!data\"]` under `sync`, or name it in `link` if it is on the cluster.");
}

static void write_refusal(GString *out, const Job *job)
{
    if (job->life != JOB_REJECTED)
        return;
    const Rule *rule = rules_match(&(Record){.state = "REJECTED", .reason = job->error}, NULL, WHEN_ALWAYS);
    if (rule)
        format_append_paragraph(out, "%s %s", rule->finding, rule->remedy);
    write_fact(out, "Error", job->error);
}

static void write_stray_spec(GString *out, const Job *job)
{
    if (job->life != JOB_DRAFT || job_files_find(job, SPEC_NAME))
        return;

    g_autoptr(GPtrArray) files = job_files_list(job, "");
    const char *stray = NULL;
    for (guint i = 0; i < files->len; i++) {
        const char *path = ((const StagedFile *)files->pdata[i])->path;
        if (g_regex_match(rules_regex("(?i)(^|/)(spec|job)(\\.ya?ml|\\.json)?(\\.txt)?$"), path, 0, NULL))
            stray = path;
    }
    if (stray)
        format_append_paragraph(out, "If %s is meant as the spec, move it to spec.yaml in this directory.%s",
                                stray,
                                strchr(stray, '/') ? " Only a directory of jobs/ itself is a job." : "");
}

/* The start of a finding, up to where it turns to detail. */
static char *in_a_few_words(const char *finding)
{
    g_auto(GStrv) parts = g_regex_split(rules_regex("[.:;](?= |$)|, (so|and|which) "), finding, 0);
    const char *words = parts[0] + (g_str_has_prefix(parts[0], "It ") ? strlen("It ") : 0);
    char *brief = g_strdup(words);
    *brief = g_ascii_islower(brief[1]) || brief[1] == ' ' ? g_ascii_tolower(*brief) : *brief;
    return brief;
}

static char *find_cause(const Record *record, const json_t *logs)
{
    g_autofree char *exception = NULL;
    const Rule *rule = match_logs(record, logs, &exception);

    if (rule)
        return in_a_few_words(rule->finding);
    if (exception)
        return g_utf8_substring(exception, 0, MIN(g_utf8_strlen(exception, -1), LONGEST_CAUSE));
    return record->exit_code > 0 ? g_strdup_printf("exit status %d", record->exit_code) : NULL;
}

char *view_cause(const JobView *view)
{
    static GHashTable *known; /* a queue can have thousands of failures, and most are alike */
    const Job *job = view->job;

    if (facts_phase(view) != PHASE_ERROR)
        return NULL;
    if (!job->record)
        return facts_reason(job, NO_TASK);
    if (job_phase(job, view->task) != PHASE_ERROR)
        return g_strdup("its status file reports FAILURE");

    g_autoptr(Ranges) failed = facts_is_summary(job, view->task) ? details_failed_tasks(job) : NULL;
    int task = failed ? ranges_next(failed, -1) : view->task;
    const Record *record = facts_record(job, task);
    if (job->plan && job->plan->has_rules && (record->exit_code == 76 || record->exit_code == 77))
        return g_strdup(record->exit_code == 76 ? "stalled" : "a log line matched `stop_on`");

    char *key = g_strdup_printf("%s %s %d %d %d %d %u", record->state, record->reason ? record->reason : "",
                                record->exit_code, record->signal, record->gpus, task,
                                view->log_end ? g_bytes_hash(view->log_end) : 0);
    if (!known)
        known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (g_hash_table_contains(known, key)) {
        g_autofree char *same = key;
        return g_strdup(g_hash_table_lookup(known, same));
    }
    g_autoptr(json_t) found = details_parse(view->log_end), logs = logs_of(found, task, true);
    char *cause = find_cause(record, logs);
    if (g_hash_table_size(known) > MOST_KNOWN_CAUSES)
        g_hash_table_remove_all(known);
    g_hash_table_insert(known, key, g_strdup(cause));
    return cause;
}

char *view_diagnosis(const JobView *view)
{
    const Job *job = view->job;
    GBytes *log_end = view->log_end;
    g_autoptr(json_t) progress = details_parse(view->progress), found = details_parse(log_end);
    GString *out = g_string_new(NULL);

    if (g_strcmp0(object_text(progress, "status"), "FAILURE") == 0) {
        const char *message = object_text(progress, "message");
        write_fact(out, "Its status file reports FAILURE", message && *message ? message : "no message");
    }
    if (job->purged)
        format_append_paragraph(
            out, "It was purged: its staging folder is gone, with the logs and results in it.");
    /* Why its image or environment could not be made says all. */
    if (job->notice && job->record && !job->record->started && job_has_ended(job, NO_TASK)) {
        write_fact(out, "It never ran", job->notice);
        return g_string_free(out, FALSE);
    }
    if (facts_is_summary(job, view->task))
        explain_tasks(out, job, found);
    else
        explain(out, facts_record(job, view->task), job_status(job, view->task), found,
                json_object_get(found, "logs"));
    g_autofree char *unused = gpus_describe_unused(view);
    if (unused)
        format_append_paragraph(g_string_append_c(out, '\n'), "%s", unused);
    write_awaited(out, job, view->task);
    write_unsynced(out, job, log_end);
    write_stray_spec(out, job);
    write_refusal(out, job);
    write_fact(out, "Notice", job->notice);
    write_missing_log(out, job, view->task, log_end);
    return g_string_free(out, FALSE);
}
