#include "cache/context.h"

bool cache_is_connected(const Cache *cache)
{
    return !cache->closing && link_info(cache->link)->state == LINK_UP;
}

gint64 cache_max_age(const Cache *cache)
{
    return MAX(cache->options.poll_ms, cache->options.poll_floor_ms) * G_TIME_SPAN_MILLISECOND;
}

static gboolean spread_news(void *data)
{
    Cache *cache = data;
    cache->news_source = 0;
    cache->pump(cache);
    cache->hooks.news(cache->hooks.data);
    return G_SOURCE_REMOVE;
}

void cache_news(Cache *cache)
{
    cache->version++;
    if (!cache->news_source && !cache->closing)
        cache->news_source = g_idle_add_full(G_PRIORITY_DEFAULT, spread_news, cache, NULL);
}

static gboolean on_timer(void *data)
{
    Cache *cache = data;
    cache->timer = 0;
    cache_news(cache);
    return G_SOURCE_REMOVE;
}

bool cache_has_reached(Cache *cache, gint64 moment)
{
    gint64 wait = moment - clock_now();
    if (wait > 0 && !cache->closing && (!cache->timer || moment < cache->timer_at)) {
        g_clear_handle_id(&cache->timer, g_source_remove);
        cache->timer = clock_timer(wait / G_TIME_SPAN_MILLISECOND + 1, on_timer, cache);
        cache->timer_at = moment;
    }
    return wait <= 0;
}
