/* A list of strings that is being put together, such as a command's arguments. It copies what it is given. */
#pragma once

#include <glib.h>

typedef GPtrArray Words;

Words *words_new(void);
void words_free(Words *words);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Words, words_free)

void words_add(Words *words, const char *word);
void words_add_all(Words *words, const char *const *list);
G_GNUC_NULL_TERMINATED void words_add_many(Words *words, ...);
/* Leaves `words` empty. */
GStrv words_end(Words *words);
