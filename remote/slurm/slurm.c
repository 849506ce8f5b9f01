/* Running Slurm's commands, and telling what their failures mean. */
#include "remote/slurm/query.h"

#include <errno.h>
#include <string.h>

extern const char slurm_settings_sh[];

static bool says_any(const char *words, const char *const *phrases)
{
    for (; *phrases; phrases++)
        if (strstr(words, *phrases))
            return true;
    return false;
}

bool slurm_says_unanswered(const char *words)
{
    static const char *const phrases[] = {
        "timed out",        "Zero Bytes",       "send failure", "receive failure",
        "shutdown failure", "Connection reset", NULL,
    };
    return says_any(words, phrases);
}

bool slurm_says_unreachable(const char *words)
{
    static const char *const phrases[] = {
        "Unable to contact",
        "connection failure",
        "Connection refused",
        "persistent connection",
        "roblem talking to the database",
        "can't be reached now", /* a cluster that is named, and whose controller slurmdbd does not know */
        "Unable to connect to database",
        "standby mode",
        "authentication error",
        "configuration source",
        "Rate limit exceeded",
        "slurm_load_jobs error",
        "Unexpected message received", /* scontrol's words for a controller that is down */
        NULL,
    };
    return says_any(words, phrases) || slurm_says_unanswered(words);
}

void slurm_request(Link *link, const LinkRequest *request, LinkDone done, void *data)
{
    g_autofree char *script = g_strconcat(slurm_settings_sh, request->script, NULL);
    LinkRequest settled = *request;
    settled.script = script;
    link_request(link, &settled, done, data);
}

SlurmReply slurm_reply_from(const LinkReply *reply)
{
    SlurmReply result = {.error = reply->error, .message = reply->err};
    if (reply->error)
        return result;
    if (strstr(reply->err, "accounting storage is disabled") || strstr(reply->err, "not running a supported"))
        result.error = -EOPNOTSUPP;
    else if (strstr(reply->err, "Too wide of a date range"))
        result.error = -ERANGE;
    else if (reply->status != 0)
        result.error = -EIO;
    result.outage = result.error == -EIO && slurm_says_unreachable(reply->err);
    if (result.error && !*result.message)
        result.message = "a Slurm command failed without saying why";
    return result;
}

SlurmReply slurm_account_reply_from(const LinkReply *reply)
{
    static const char *const refusals[] = {"ermission denied", "not permitted", "not allowed", NULL};
    SlurmReply result = slurm_reply_from(reply);
    /* These are the shell's statuses for a program that it may not run, and for one that it cannot find. */
    if (result.error == -EIO && !result.outage &&
        (reply->status == 126 || reply->status == 127 || says_any(reply->err, refusals)))
        result.error = -EOPNOTSUPP;
    return result;
}
