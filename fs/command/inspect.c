#include "fs/command/inspect.h"

static void on_change(void *data)
{
}

static void siteed(Site *site, const char *error, void *data)
{
    Inspection *inspection = data;

    inspection->site = site;
    if (!site)
        inspection->problem = g_strdup_printf("the cluster stopped answering (%s); try again", error);
}

Inspection *inspect_cluster(const MountOptions *options)
{
    LinkOptions settings = mount_link_options(options);
    Link *link = link_new(&settings, on_change, NULL);
    Inspection *inspection = g_new0(Inspection, 1);

    while (link_info(link)->state == LINK_CONNECTING)
        g_main_context_iteration(NULL, TRUE);

    const LinkInfo *info = link_info(link);
    if (info->state == LINK_UP) {
        inspection->login = g_strdup_printf("%s on %s, by %s", info->user, info->host, info->kind);
        inspection->slurm_version = g_strdup(info->slurm_version);
    }
    if (!inspection->login)
        inspection->problem =
            g_strjoin("; ", info->error ? info->error : "the login failed", info->remedy, NULL);
    else if (!inspection->slurm_version)
        inspection->problem =
            g_strdup_printf("a login shell on %s finds no Slurm; name a login node of the cluster, "
                            "or put Slurm on PATH in your profile there",
                            info->host);
    else
        site_inspect(link, options->server->stage_dir, options->timeout_ms, siteed, inspection);

    while (!inspection->site && !inspection->problem)
        g_main_context_iteration(NULL, TRUE);
    link_free(link);
    return inspection;
}

void inspection_free(Inspection *inspection)
{
    if (!inspection)
        return;
    g_free(inspection->login);
    g_free(inspection->slurm_version);
    site_free(inspection->site);
    g_free(inspection->problem);
    g_free(inspection);
}
