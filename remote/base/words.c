#include "remote/base/words.h"

Words *words_new(void)
{
    return g_ptr_array_new_with_free_func(g_free);
}

void words_free(Words *words)
{
    g_ptr_array_unref(words);
}

void words_add(Words *words, const char *word)
{
    g_ptr_array_add(words, g_strdup(word));
}

void words_add_all(Words *words, const char *const *list)
{
    while (*list)
        words_add(words, *list++);
}

void words_add_many(Words *words, ...)
{
    va_list list;

    va_start(list, words);
    for (const char *word; (word = va_arg(list, const char *));)
        words_add(words, word);
    va_end(list);
}

GStrv words_end(Words *words)
{
    g_ptr_array_add(words, NULL);
    return (GStrv)g_ptr_array_steal(words, NULL);
}
