/* Adding a server to the text of ~/.cluster.yaml. Every byte that was there stays, in its order. Pure. */
#pragma once

#include <glib.h>
#include <jansson.h>

/*
 * `settings` is an object of strings and objects. Returns NULL if `file` is laid out in a way that cannot be
 * added to with certainty.
 */
GBytes *add_server_to_text(GBytes *file, const char *name, json_t *settings);

/* The server as YAML lines that start in `column`, from 0. */
char *add_server_lines(const char *name, json_t *settings, int column);
