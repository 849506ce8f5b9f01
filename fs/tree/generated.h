/* Files and links whose content a Member renders, and the directories that consist of members. */
#pragma once

#include "fs/node/member.h"

extern const NodeType generated_type, link_type, table_folder_type;

/* The lookup of a directory that is made from a table. */
int members_lookup(Request *request, Node *folder, const char *name, Node **out);
