#include "remote/link/cluster.h"

#include <string.h>

bool cluster_is_name(const char *text)
{
    return g_ascii_isalnum(*text) && !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.")] &&
           g_ascii_strcasecmp(text, "all") != 0;
}

static const char *resolved(const char *name, const ClusterFacts *facts)
{
    return *name ? name : facts->own;
}

static bool are_same(const char *a, const char *b, const ClusterFacts *facts)
{
    return g_ascii_strcasecmp(resolved(a, facts), resolved(b, facts)) == 0;
}

static char *in_words(const char *name, const ClusterFacts *facts)
{
    name = resolved(name, facts);
    return *name ? g_strconcat("the cluster ", name, NULL) : g_strdup("the login node's own cluster");
}

Failure *cluster_choose(const LinkOptions *options, const ClusterFacts *facts, const char *host,
                        Cluster *cluster)
{
    const char *login = cluster_is_name(facts->login) ? facts->login : "";
    /* Before the cluster was recorded, the login alone decided. */
    const char *last = options->last_cluster ? options->last_cluster : options->used_before ? login : NULL;
    const char *name = options->cluster ? options->cluster : last ? last : login;
    bool is_own = are_same(name, "", facts);
    g_autofree char *chosen = in_words(name, facts);

    if (last && !are_same(name, last, facts)) {
        g_autofree char *earlier = in_words(last, facts);
        if (!*last && !*facts->own)
            return failure_new(FAILURE_SLURM, host, "Slurm does not say whether %s is %s", earlier, name);
        return failure_new(FAILURE_OTHER_CLUSTER, host, "the state folder holds the jobs of %s, not of %s",
                           earlier, chosen);
    }
    if (!last && !is_own && *facts->complaint)
        return failure_new(FAILURE_SLURM, host, "Slurm does not reach %s: %s", chosen, facts->complaint);

    cluster_clear(cluster);
    cluster->name = g_ascii_strdown(name, -1);
    cluster->is_own = is_own;
    if (!options->cluster && !are_same(name, login, facts)) {
        g_autofree char *other = in_words(login, facts);
        cluster->warning =
            g_strdup_printf("a login now uses %s, but the state folder holds the jobs of %s, so that "
                            "is mounted; choose with -o cluster=NAME",
                            other, chosen);
    }
    return NULL;
}

void cluster_clear(Cluster *cluster)
{
    g_clear_pointer(&cluster->name, g_free);
    g_clear_pointer(&cluster->warning, g_free);
}

char *cluster_setting(const Cluster *cluster)
{
    if (!cluster->name || cluster->is_own)
        return g_strdup("unset SLURM_CLUSTERS SBATCH_CLUSTERS\n");
    g_autofree char *quoted = g_shell_quote(cluster->name);
    return g_strdup_printf("unset SBATCH_CLUSTERS; export SLURM_CLUSTERS=%s\n", quoted);
}
