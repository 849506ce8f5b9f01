/* The keys of spec.yaml, and a spec once it is checked. */
#pragma once

#include "fs/config/config.h"
#include "fs/spec/options.h"
#include "fs/spec/types.h"

/*
 * Each node has passed its key's type, and is NULL where neither the spec nor the server's defaults say
 * anything. A key with members is NULL too where it is `false`.
 */
typedef struct {
    Document *document;
    GPtrArray *options; /* of SbatchOption: the keys that are sbatch's, and the `sbatch` list */
    const DocNode *command, *script, *task, *args, *sbatch, *srun;
    const DocNode *env, *modules, *setup, *secrets, *secrets_file, *requires, *idle;
    const DocNode *default_env; /* the server's, under `env` */
    const DocNode *stall, *stop_on, *sweep, *reuse, *parallel, *wait_for_room, *retry, *protect, *status_file,
        *highlight, *dry_run;
    struct {
        const DocNode *given, *ok, *failed, *any, *started, *each;
    } after;
    struct {
        const DocNode *given, *points, *cpus;
    } pack;
    struct {
        const DocNode *given, *from, *exclude, *link, *in_place, *max_size;
    } sync;
    struct {
        const DocNode *given, *paths, *to, *exclude, *every;
    } fetch;
    struct {
        const DocNode *given, *image, *mounts, *workdir, *writable, *mount_home, *runtime, *cache, *refresh;
        const DocNode *import, *arch;
    } container;
    struct {
        const DocNode *given, *file, *build, *on, *sbatch;
    } environment;
    struct {
        const DocNode *given, *port;
    } distributed;
    struct {
        const DocNode *given, *signal, *before, *max;
    } checkpoint;
} Spec;

typedef struct SpecKey {
    const char *name;
    const ValueType *type; /* with `members`: of the short form, or NULL if that is only true or false */
    const char *help;
    const char *option;            /* where the value goes: to this option of sbatch, */
    size_t offset;                 /* or to this node of Spec */
    const char *update;            /* scontrol's name for it, if a job's can be changed */
    const struct SpecKey *members; /* of its long form, a map; the short form is the first of them */
    bool switchable;               /* with `members`: `true` alone is enough */
} SpecKey;

/* Tables end with a row without a name. */
extern const SpecKey spec_keys[];
const SpecKey *spec_key_find(const SpecKey *keys, const char *name);

/* The spec in `text` over the defaults of `server`, which must outlive it. */
Spec *spec_read(GBytes *text, const Server *server, char **error);
void spec_free(Spec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spec, spec_free)

bool spec_is_default(const Spec *spec, const DocNode *node);

/* The rules between keys. Defaults that cannot stand beside the spec's own keys are dropped. */
bool spec_apply_rules(Spec *spec, char **error);
