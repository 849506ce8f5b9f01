/* Which names the mount has, and what each operation on them means. */
#pragma once

#include "cache/cache.h"
#include "fs/kernel/kernel.h"
#include "fs/mount.h"

typedef struct Tree Tree;

enum {
    DRAFT_MAX_SIZE = 256 << 20
};

Tree *tree_new(const MountOptions *options, Echo *echo);
/* After the kernel and the echo, and before the cache. */
void tree_free(Tree *tree);

/* What the cache is to be made with. */
CacheHooks tree_hooks(Tree *tree);
/* Borrowed. */
Node *tree_open(Tree *tree, Cache *cache);
/* NULL once it is being unmounted. */
void tree_set_kernel(Tree *tree, Kernel *kernel);
/* Whether a save that was closed has yet to reach the outbox. With `hurry`, none waits for its writer. */
bool tree_is_saving(Tree *tree, bool hurry);
/* Whether one of those is not even in the journal. After an unmount, each has a deadline of its own. */
bool tree_has_edits(Tree *tree);
