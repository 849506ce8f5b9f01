#include "fs/command/visit.h"

static void on_change(void *data)
{
}

static void surveyed(Survey *survey, const char *error, void *data)
{
    Visit *visit = data;

    visit->survey = survey;
    if (!survey)
        visit->problem = g_strdup_printf("the cluster stopped answering (%s); try again", error);
}

Visit *visit_cluster(const MountOptions *options)
{
    LinkOptions settings = {
        .kind = options->link,
        .hosts = (const char *const *)options->server->hosts,
        .ssh_config = options->ssh_config,
        .identity = options->server->identity,
        .timeout_ms = options->timeout_ms,
        .interactive = true,
        .cluster = options->cluster,
    };
    Link *link = link_new(&settings, on_change, NULL);
    Visit *visit = g_new0(Visit, 1);

    while (link_info(link)->state == LINK_CONNECTING)
        g_main_context_iteration(NULL, TRUE);

    const LinkInfo *info = link_info(link);
    if (info->state == LINK_UP) {
        visit->login = g_strdup_printf("%s on %s, by %s", info->user, info->host, info->kind);
        visit->slurm_version = g_strdup(info->slurm_version);
    }
    if (!visit->login)
        visit->problem = g_strjoin("; ", info->error ? info->error : "the login failed", info->remedy, NULL);
    else if (!visit->slurm_version)
        visit->problem =
            g_strdup_printf("a login shell on %s finds no Slurm; name a login node of the cluster, "
                            "or put Slurm on PATH in your profile there",
                            info->host);
    else
        survey_take(link, options->server->stage_dir, options->timeout_ms, surveyed, visit);

    while (!visit->survey && !visit->problem)
        g_main_context_iteration(NULL, TRUE);
    link_free(link);
    return visit;
}

void visit_free(Visit *visit)
{
    if (!visit)
        return;
    g_free(visit->login);
    g_free(visit->slurm_version);
    survey_free(visit->survey);
    g_free(visit->problem);
    g_free(visit);
}
