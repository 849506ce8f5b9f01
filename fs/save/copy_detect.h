/*
 * What a write to a generated name of a draft means. Either another job is being copied (a clone), and the
 * data is discarded; or it is a file of the user's, and is refused so that it is not lost in silence. A clone
 * shows by its maker having just read the same name in another job (any name, for rsync, which reads ahead),
 * or by bringing an info.json of ours.
 */
#pragma once

#include "fs/node/node.h"

/* For the open of any generated file: 0 if it is for reading, or if `handle` now discards a clone's data. */
int copy_open(Request *request, Handle *handle);
int copy_change(Request *request, Node *node, const Change *change);

/*
 * Whether the caller has made this draft to copy a job into it. It must then not find the generated `name`,
 * or cp would take the folder for in use, and a file manager would ask whether to replace the file.
 */
bool copy_hides(const Request *request, Node *folder, const char *name);
/*
 * Whether a file that is about to get this name counts as generated, and not as the user's own. Under a name
 * that yields, only a copy of another job's generated file does. `target` is a link's, else NULL.
 */
int copy_judge_name(Request *request, Node *folder, const char *name, const char *target, bool *generated);
/* For a generated name that does not exist, or that the caller is not shown. */
int copy_lookup(Request *request, Node *folder, const char *name, Node **out);
int copy_make(Request *request, Node *folder, const char *name, guint32 mode, Node **out);
/* For a rename onto a generated name. */
int copy_receive(Request *request, Node *folder, const char *name, GBytes *content);
