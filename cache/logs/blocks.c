#include "cache/logs/blocks.h"

#include <string.h>

enum {
    SAVE_DELAY_MS = 200,
    RECORD_FORMAT = 1, /* raised when LogRecord, FileState or BLOCK changes */
};

/* On disk, it tells a later mount which version of the file the blocks belong to. */
typedef struct {
    guint64 format, version;
    FileState state;
} LogRecord;

/* One unbroken run of bytes within a BLOCK of the file, so that a tail needs no more than was asked for. */
typedef struct {
    guint64 index;
    Log *log;
    GList link; /* in Logs.blocks while it has bytes */
    guint64 start;
    GBytes *bytes; /* or NULL */
    GBytes *blob;  /* as on disk: those very bytes, then their offset */
    bool coming, unsaved;
    bool disk_tried; /* the disk has nothing to add */
} Block;

typedef struct {
    Log *log;
    guint64 version, index;
} Load;

static guint64 block_end(const Block *block)
{
    return block->start + (block->bytes ? g_bytes_get_size(block->bytes) : 0);
}

static char *block_name(const Log *log, guint64 index)
{
    return g_strdup_printf("%s-%" G_GINT64_MODIFIER "x-%" G_GINT64_MODIFIER "x", log->key, log->version,
                           index);
}

static bool block_on_disk(const Log *log, guint64 index)
{
    if (!log->stored)
        return false;
    g_autofree char *name = block_name(log, index);
    return store_has(log->logs->store, name);
}

static void block_drop_bytes(Block *block)
{
    if (!block->bytes)
        return;
    Logs *logs = block->log->logs;
    logs->memory -= g_bytes_get_size(block->bytes) + sizeof *block;
    g_queue_unlink(&logs->blocks, &block->link);
    g_clear_pointer(&block->bytes, g_bytes_unref);
    g_clear_pointer(&block->blob, g_bytes_unref);
}

static void block_free(void *data)
{
    block_drop_bytes(data);
    g_free(data);
}

static Block *block_get(Log *log, guint64 index)
{
    Block *block = g_hash_table_lookup(log->blocks, &index);
    if (!block) {
        block = g_new(Block, 1);
        *block = (Block){.index = index, .log = log, .link = {.data = block}};
        g_hash_table_add(log->blocks, block);
    }
    return block;
}

static void block_drop_if_empty(Block *block)
{
    if (!block->bytes && !block->coming)
        g_hash_table_remove(block->log->blocks, block);
}

static void block_save(Block *block)
{
    if (!block->unsaved || !block->bytes)
        return;
    g_autofree char *name = block_name(block->log, block->index);
    store_put(block->log->logs->store, name, block->blob);
    block->unsaved = false;
    block->log->stored = true;
    blocks_save_soon(block->log);
}

static void evict(Logs *logs)
{
    while (logs->memory > logs->memory_limit) {
        Block *block = g_queue_peek_tail(&logs->blocks);
        block_save(block);
        block_drop_bytes(block);
        block->disk_tried = false;
        block_drop_if_empty(block);
    }
}

/* Joins the new bytes to those held where they meet; else they replace them. */
static void block_fill(Block *block, guint64 start, const guint8 *bytes, size_t size)
{
    guint64 end = start + size, old_start = block->start, old_end = block_end(block);
    const guint8 *old = block->bytes ? g_bytes_get_data(block->bytes, NULL) : NULL;
    bool meet = old && start <= old_end && old_start <= end;
    size_t before = meet && old_start < start ? start - old_start : 0;
    size_t after = meet && end < old_end ? old_end - end : 0;
    size_t total = before + size + after;
    guint8 *joined = g_malloc(total + sizeof start);
    if (before)
        memcpy(joined, old, before);
    memcpy(joined + before, bytes, size);
    if (after)
        memcpy(joined + before + size, old + (end - old_start), after);

    Logs *logs = block->log->logs;
    block_drop_bytes(block);
    block->start = start - before;
    memcpy(joined + total, &block->start, sizeof start);
    block->blob = g_bytes_new_take(joined, total + sizeof start);
    block->bytes = g_bytes_new_from_bytes(block->blob, 0, total);
    logs->memory += total + sizeof *block;
    g_queue_push_head_link(&logs->blocks, &block->link);
}

static void block_restore(Block *block, GBytes *blob)
{
    size_t size;
    const guint8 *bytes = g_bytes_get_data(blob, &size);
    guint64 start;
    if (size <= sizeof start)
        return;
    size -= sizeof start;
    memcpy(&start, bytes + size, sizeof start);
    if (start / BLOCK == block->index && start % BLOCK + size <= BLOCK)
        block_fill(block, start, bytes, size);
}

static void block_loaded(GBytes *blob, void *data)
{
    g_autofree Load *load = data;
    g_autoptr(Log) log = load->log;
    if (load->version == log->version) {
        Block *block = block_get(log, load->index);
        block->coming = false;
        block->disk_tried = true;
        if (blob)
            block_restore(block, blob);
        block_drop_if_empty(block);
        evict(log->logs);
    }
    logs_announce(log->logs);
}

void blocks_begin_version(Log *log)
{
    log->version = (guint64)g_random_int() << 32 | g_random_int();
    log->grown = false;
    g_clear_pointer(&log->blocks, g_hash_table_unref);
    log->blocks = g_hash_table_new_full(g_int64_hash, g_int64_equal, block_free, NULL);
}

BlockState blocks_want(Log *log, guint64 start, guint64 end)
{
    guint64 index = start / BLOCK;
    Block *block = g_hash_table_lookup(log->blocks, &index);
    if (block && block->bytes && block->start <= start && end <= block_end(block)) {
        g_queue_unlink(&log->logs->blocks, &block->link);
        g_queue_push_head_link(&log->logs->blocks, &block->link);
        return BLOCK_HERE;
    }
    if (block && block->coming)
        return BLOCK_COMING;
    if ((block && block->disk_tried) || !block_on_disk(log, index))
        return BLOCK_ABSENT;

    block_get(log, index)->coming = true;
    Load *load = g_new(Load, 1);
    *load = (Load){log_ref(log), log->version, index};
    g_autofree char *name = block_name(log, index);
    store_get(log->logs->store, name, block_loaded, load);
    return BLOCK_COMING;
}

bool blocks_have_end(Log *log)
{
    guint64 index = (log->state.size - 1) / BLOCK;
    const Block *block = g_hash_table_lookup(log->blocks, &index);
    return (block && block->bytes && block_end(block) >= log->state.size) || block_on_disk(log, index);
}

void blocks_set_coming(Log *log, guint64 start, guint64 end, bool coming)
{
    for (guint64 index = start / BLOCK; index * BLOCK < end; index++) {
        Block *block = block_get(log, index);
        block->coming = coming;
        block_drop_if_empty(block);
    }
}

void blocks_add(Log *log, guint64 offset, GBytes *bytes)
{
    size_t left;
    const guint8 *at = g_bytes_get_data(bytes, &left);
    while (left) {
        size_t size = MIN(left, BLOCK - offset % BLOCK);
        Block *block = block_get(log, offset / BLOCK);
        block_fill(block, offset, at, size);
        block->unsaved = true;
        if (log->sealed_at && size == BLOCK)
            block_save(block);
        at += size;
        offset += size;
        left -= size;
    }
    if (log->sealed_at)
        blocks_save_soon(log);
    evict(log->logs);
}

GBytes *blocks_read(Log *log, guint64 start, guint64 end)
{
    const Block *block = block_get(log, start / BLOCK);
    if (end <= block_end(block))
        return g_bytes_new_from_bytes(block->bytes, start - block->start, end - start);

    GByteArray *all = g_byte_array_sized_new(end - start);
    while (start < end) {
        block = block_get(log, start / BLOCK);
        size_t size = MIN(end, block_end(block)) - start;
        const guint8 *bytes = g_bytes_get_data(block->bytes, NULL);
        g_byte_array_append(all, bytes + (start - block->start), size);
        start += size;
    }
    return g_byte_array_free_to_bytes(all);
}

void blocks_save(Log *log)
{
    if (!log->unsaved || !log->known)
        return;
    g_autoptr(GList) blocks = log->sealed_at ? g_hash_table_get_keys(log->blocks) : NULL;
    for (GList *link = blocks; link; link = link->next)
        block_save(link->data);
    LogRecord record;
    memset(&record, 0, sizeof record);
    record.format = RECORD_FORMAT;
    record.version = log->version;
    record.state = log->state;
    g_autoptr(GBytes) blob = g_bytes_new(&record, sizeof record);
    store_put(log->logs->store, log->key, blob);
    log->stored = true;
    log->unsaved = false;
}

void blocks_save_all(Logs *logs)
{
    g_autoptr(GList) all = g_hash_table_get_values(logs->all);
    for (GList *link = all; link; link = link->next)
        blocks_save(link->data);
}

static gboolean save_due(void *data)
{
    Logs *logs = data;
    blocks_save_all(logs);
    logs->save_source = 0;
    return G_SOURCE_REMOVE;
}

void blocks_save_soon(Log *log)
{
    log->unsaved = true;
    if (!log->logs->save_source)
        log->logs->save_source = clock_timer(SAVE_DELAY_MS, save_due, log->logs);
}

void blocks_restore(Log *log, GBytes *blob)
{
    const LogRecord *record =
        blob && g_bytes_get_size(blob) == sizeof *record ? g_bytes_get_data(blob, NULL) : NULL;
    if (record && record->format == RECORD_FORMAT) {
        log->known = log->stored = true;
        log->version = record->version;
        log->state = record->state;
    }
}
