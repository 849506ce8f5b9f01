/* slurmfs --check: a line for each thing that a mount needs (ok or FAIL) or can use (ok or note). */
#include "fs/command/inspect.h"
#include "fs/command/mountpoint.h"
#include "fs/command/say.h"
#include "fs/command/verbs.h"
#include "fs/kernel/trial.h"
#include "remote/files/room.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    NEARLY_FULL_PERCENT = 90
};

typedef enum {
    OK,
    NOTE,
    FAIL,
} Verdict;

/* Returns false for FAIL. */
G_GNUC_PRINTF(3, 4)
static bool report(Verdict verdict, const char *topic, const char *format, ...)
{
    static const char *const words[] = {[OK] = "ok", [NOTE] = "note", [FAIL] = "FAIL"};
    va_list values;

    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    say("%-4s  %-10s  %s", words[verdict], topic, g_strdelimit(text, "\n", ' '));
    return verdict != FAIL;
}

static bool has_program(const char *name)
{
    g_autofree char *path = g_find_program_in_path(name);
    return path != NULL;
}

/* Only a real mount tells what fusermount3 and AppArmor allow. Either argument may be NULL. */
static bool check_mounting(MountOptions *options, const char *path)
{
    if (path && mountpoint_is_served(path))
        return report(OK, "fuse", "%s is mounted", path);
    if (path && !(options && mountpoint_prepare(options, path)))
        return report(FAIL, "fuse", "a mount on %s was not tried", path);
    const char *where = path ? path : "a folder in your home folder";
    g_autofree char *refusal = path ? trial_mount(options->mountpoint) : trial_mount_below(g_get_home_dir());

    if (!refusal)
        return report(OK, "fuse", "a mount on %s works", where);
    const char *place = trial_find_place();
    if (!place)
        return report(
            FAIL, "fuse",
            "%s; no other place works either, so ask whoever runs this computer to allow fusermount3",
            refusal);
    return report(path ? FAIL : NOTE, "fuse", "a mount on %s fails (%s); make a folder in %s and mount there",
                  where, refusal, place);
}

static bool check_fuse(MountOptions *options, const char *mountpoint)
{
    int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return report(FAIL, "fuse", "/dev/fuse: %s; as root, run: modprobe fuse; chmod 666 /dev/fuse",
                      g_strerror(errno));
    close(fd);
    if (!has_program("fusermount3"))
        return report(FAIL, "fuse", "there is no fusermount3 on PATH; install the package fuse3");
    return check_mounting(options, mountpoint);
}

static bool check_version(const char *version)
{
    if (strverscmp(version, "20.11") < 0)
        return report(NOTE, "slurm", "%s; slurmfs is tested with 20.11 and later", version);
    return report(OK, "slurm", "%s", version);
}

static bool check_controller(const Site *site, const Server *server)
{
    if (!site->controller.ok)
        return report(FAIL, "controller", "%.300s; try later, or ask the cluster's administrators",
                      site->controller.text);
    return report(OK, "controller", "answers; squeue took %.2f s", site->controller.seconds);
}

static bool check_accounting(const Site *site, const Server *server)
{
    if (!site->accounting.ok)
        return report(NOTE, "accounting", "%.300s; history/ has only the jobs that a mount has seen",
                      site->accounting.text);
    return report(OK, "accounting", "sacct answers; it took %.2f s", site->accounting.seconds);
}

static bool check_staging(const Site *site, const Server *server)
{
    if (!site->staging.ok)
        return report(FAIL, "staging", "cannot write in %s (%.300s); set stage_dir in ~/.cluster.yaml",
                      server->stage_dir, site->staging.text);
    return report(OK, "staging", "%s is writable", server->stage_dir);
}

static bool check_room(const Site *site, const Server *server)
{
    g_auto(GStrv) lines = g_strsplit(site->room.text, "\n", -1);
    Room room, fullest = {0};

    for (GStrv line = lines; *line; line++)
        if (room_parse(*line, &room) && room_percent_used(&room) >= room_percent_used(&fullest))
            fullest = room;
    if (!*fullest.source)
        return true;
    int used = room_percent_used(&fullest);
    return report(used < NEARLY_FULL_PERCENT ? OK : NOTE, "room", "%s of %s is %d %% full%s",
                  g_str_equal(fullest.source, "df") ? "the filesystem" : "your quota", server->stage_dir,
                  used,
                  used < NEARLY_FULL_PERCENT
                      ? ""
                      : "; see cluster/storage in the mount and `purge`, or set another stage_dir");
}

static bool check_partition(const Site *site, const Server *server)
{
    g_autoptr(GString) all = g_string_new(NULL);
    const char *wanted = server->partition;

    if (!site->controller.ok)
        return true;
    if (!site->sinfo.ok || !site->partitions->len)
        return report(NOTE, "partition", "sinfo shows you none (%.300s); try a spec with dry_run: true",
                      *site->sinfo.text ? site->sinfo.text : "the site keeps them private");
    for (guint i = 0; i < site->partitions->len; i++) {
        const SitePartition *partition = site->partitions->pdata[i];
        g_string_append_printf(all, "%s%s", i ? ", " : "", partition->name);
        if (!wanted && partition->is_default)
            wanted = partition->name;
    }
    if (!wanted)
        return report(NOTE, "partition", "there is no default; each spec must name one of: %s", all->str);

    g_auto(GStrv) names = g_strsplit(wanted, ",", -1);
    for (GStrv name = names; *name; name++) {
        const SitePartition *partition = site_partition(site, *name);
        if (!partition)
            return report(FAIL, "partition", "the cluster has no partition %s; configure one of: %s", *name,
                          all->str);
        if (!partition->is_up)
            return report(NOTE, "partition", "%s is not up, so it starts no jobs now", *name);
    }
    return report(OK, "partition", "%s%s", wanted, server->partition ? "" : ", the cluster's default");
}

static bool check_account(const Site *site, const Server *server)
{
    if (!server->account)
        return report(OK, "account", "none is configured, so Slurm takes your default");
    if (!site->accounts.ok || !*site->accounts.text)
        return report(NOTE, "account", "Slurm lists no accounts for you; try %s in a spec with dry_run: true",
                      server->account);

    g_auto(GStrv) accounts = g_strsplit(site->accounts.text, "\n", -1);
    g_autoptr(GString) all = g_string_new(NULL);
    for (GStrv account = accounts; *account; account++) {
        if (g_ascii_strcasecmp(*account, server->account) == 0)
            return report(OK, "account", "%s", server->account);
        if (!g_strv_contains((const char *const *)account + 1, *account))
            g_string_append_printf(all, "%s%s", all->len ? ", " : "", *account);
    }
    return report(FAIL, "account", "you are not in the account %s; configure one of: %s", server->account,
                  all->str);
}

static bool check_rsync(const Site *site, const Server *server)
{
    if (!has_program("rsync"))
        return report(NOTE, "rsync", "missing on this computer; install it to use sync and fetch");
    if (!site->rsync.ok)
        return report(NOTE, "rsync", "missing on the cluster; put it on PATH there to use sync and fetch");
    return report(OK, "rsync", "on this computer and on the cluster");
}

static bool check_optional(const Finding *finding, const char *topic, const char *use)
{
    if (!finding->ok)
        return report(NOTE, topic, "not on the login node; only needed for %s", use);
    return report(OK, topic, "for %s", use);
}

static bool check_containers(const Site *site, const Server *server)
{
    return check_optional(&site->pyxis, "pyxis", "a spec's container") &&
           check_optional(&site->enroot, "enroot", "importing images for Pyxis") &&
           check_optional(&site->apptainer, "apptainer", "container: {runtime: apptainer}");
}

static bool check_cluster(const MountOptions *options)
{
    static bool (*const checks[])(const Site *site, const Server *server) = {
        check_controller, check_accounting, check_staging, check_room,
        check_partition,  check_account,    check_rsync,   check_containers,
    };
    g_autoptr(Inspection) inspection = inspect_cluster(options);
    bool passed = true;

    if (!inspection->login)
        return report(FAIL, "login", "%s", inspection->problem);
    report(OK, "login", "%s", inspection->login);
    if (!inspection->site)
        return report(FAIL, "slurm", "%s", inspection->problem);
    check_version(inspection->slurm_version);
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++)
        passed &= checks[i](inspection->site, options->server);
    return passed;
}

int verb_check(const Arguments *arguments)
{
    g_autoptr(MountOptions) options =
        options_new(arguments, arguments->words->len ? arguments->words->pdata[0] : NULL);
    bool has_fuse = check_fuse(options, arguments->words->len > 1 ? arguments->words->pdata[1] : NULL);

    return options && check_cluster(options) && has_fuse ? EXIT_SUCCESS : EXIT_FAILURE;
}
