/*
 * Which inodes this user's programs watch with inotify, and which folders they are in. It reads all of /proc,
 * so it is not for the loop.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct InotifyScan InotifyScan;

InotifyScan *inotify_scan_new(void);
void inotify_scan_free(InotifyScan *scan);
/* This goes by the inode number alone, so once in a while it is true of an inode that nobody watches. */
bool inotify_scan_is_watched(InotifyScan *scan, guint64 ino);
/* Whether a program's working directory is at or below this absolute path. */
bool inotify_scan_is_occupied(InotifyScan *scan, const char *path);
