/* The life of the tree: which names the mount has, and what each operation on them means. */
#pragma once

#include "fs/kernel/inotify_helper.h"

Tree *tree_new(const MountOptions *options, InotifyHelper *helper);
/* Returns the root, borrowed. The cache must have been made with notify_hooks(). */
Node *tree_open(Tree *tree, Cache *cache);
/* Before the kernel releases its handles. */
void tree_unmounted(Tree *tree);
/* After tree_unmounted(), the kernel and the helper; before the cache. */
void tree_free(Tree *tree);
