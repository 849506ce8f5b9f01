/* Which of the Slurm clusters that a login node reaches is meant. Pure. */
#pragma once

#include "remote/link/failure.h"
#include "remote/link/link.h"

/* What the login node says. Each is "" where it says nothing. */
typedef struct {
    const char *login;     /* SLURM_CLUSTERS of a login shell */
    const char *own;       /* the ClusterName of its own controller */
    const char *complaint; /* Slurm's words, if it cannot reach the cluster that was asked for */
} ClusterFacts;

typedef struct {
    char *name;    /* "" for the login node's own */
    bool is_own;   /* commands must not name it, since that needs slurmdbd and hides a federation */
    char *warning; /* or NULL */
} Cluster;

/* Whether `text` names one cluster, as opposed to none, a list or `all`. */
bool cluster_is_name(const char *text);

/*
 * The cluster that the user asked for, else the one that was followed before, else the one that the login
 * names, else the login node's own. Fails rather than follow the same jobs on another cluster, whose ids
 * mean other jobs.
 */
Failure *cluster_choose(const LinkOptions *options, const ClusterFacts *facts, const char *host,
                        Cluster *cluster);
void cluster_clear(Cluster *cluster);

/* A line of sh after which SLURM_CLUSTERS names that cluster, or is unset for the login node's own. */
char *cluster_setting(const Cluster *cluster);
