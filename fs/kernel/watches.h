/*
 * Which inodes this user's programs watch with inotify, and which folders they are in. It reads all of /proc,
 * so it is not for the loop.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Watches Watches;

Watches *watches_find(void);
void watches_free(Watches *watches);
/* By the number alone, so rarely true of an inode that nobody watches. */
bool watches_have(Watches *watches, guint64 ino);
/* Whether a program's working directory is at or below this absolute path. */
bool watches_occupy(Watches *watches, const char *path);
