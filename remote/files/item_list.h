/*
 * Tells the cluster which items a sync is about to put into remote_path. The list is shell code, so that
 * going through it takes no process. Each line is `$action KIND BUNDLE ./PATH...`, where KIND is d, f or l.
 * The folders come first.
 */
#pragma once

#include "remote/files/snapshot.h"

typedef GTree ItemList;

ItemList *item_list_new(void);
/* `bundle` is where the cluster has the item's content, or "". */
void item_list_add(ItemList *list, const SnapshotItem *item, const char *bundle);
/* Frees the list. */
GBytes *item_list_end(ItemList *list);
