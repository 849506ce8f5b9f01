/*
 * The user's own names in a job's directory: spec.yaml and what lies beside it. These are NodeType
 * operations.
 */
#pragma once

#include "fs/node/node.h"

int user_files_lookup(Request *request, Node *folder, const char *name, Node **out);
int user_files_list(Request *request, Node *folder, DirList *list);
int user_files_make(Request *request, Node *folder, const char *name, guint32 mode, const char *target,
                    Node **out);
int user_files_remove(Request *request, Node *folder, const char *name, bool is_folder);
int user_files_rename(Request *request, Node *folder, const char *name, Node *to_folder, const char *to_name,
                      bool replace);
