#include "cache/logs/batch.h"

#include "fixture.h"

#include <string.h>

enum {
    MB = 1 << 20
};

static Logs *logs;
static guint rewrites;

static void changed(Log *log, bool rewritten, void *data)
{
    rewrites += rewritten;
}

static void unmount(void)
{
    link_free(cluster);
    logs_free(logs);
}

static void remount(guint64 cache_size, unsigned timeout_ms)
{
    if (logs)
        unmount();
    fixture_connect(timeout_ms);
    logs = logs_new(cluster,
                    &(LogsOptions){absolute("cache"), cache_size, count_news, changed, NULL, timeout_ms});
}

static void begin(void)
{
    fixture_begin();
    remount(100 * MB, 20000);
}

static void end(void)
{
    unmount();
    fixture_end();
}

static Log *get(const char *name)
{
    return logs_get(logs, absolute(name), "1");
}

static guint64 received(void)
{
    return link_info(cluster)->bytes_received;
}

static void assert_range(Log *log, const char *expected, size_t total, size_t offset, size_t size)
{
    g_autoptr(GBytes) bytes = NULL;
    int error = SETTLE(log_read(log, offset, size, since, &bytes));
    size = MIN(size, total - offset);
    if (error || g_bytes_get_size(bytes) != size ||
        (size && memcmp(g_bytes_get_data(bytes, NULL), expected + offset, size) != 0))
        cr_assert_fail("%zu bytes at %zu differ, error %d", size, offset, error);
}

/* A missing file is empty. */
static void assert_reads_as(Log *log, const char *name)
{
    g_autofree char *expected = NULL;
    size_t total = 0;
    g_file_get_contents(name, &expected, &total, NULL);
    cr_assert_eq(SETTLE(log_refresh(log, LOG_CONTENT, since)), 0);
    cr_assert_eq(log_peek(log).size, total);
    for (size_t offset = 0; offset <= total; offset += 100000)
        assert_range(log, expected, total, offset, 100000);
}

/* The bytes that reading it all took. */
static guint64 read_sealed(const char *name)
{
    guint64 before = received();
    g_autoptr(Log) log = get(name);
    log_seal(log);
    assert_reads_as(log, name);
    return received() - before;
}

static void await_look(Log *log)
{
    AWAIT(log_refresh(log, LOG_SIZE, clock_now()) == NOT_YET);
    cr_assert_eq(SETTLE(log_refresh(log, LOG_SIZE, since)), 0);
}

TestSuite(logs, .init = begin, .fini = end, .timeout = 180);

Test(logs, read_rightly_whatever_happens_between_two_looks)
{
    const struct {
        const char *script;
        bool rewrites;
    } steps[] = {
        {":", false},
        {"seq 5 >log", false},
        {"seq 100000 >>log", false},
        {"echo more >>log", false},
        {"{ seq 5; seq 50000; seq 7 200000; } >log", true},
        {"printf X 1<>log; echo more >>log", true},
        {"printf X | dd of=log bs=1 seek=300000 conv=notrunc status=none", true},
        {"cp log new; printf Y | dd of=new bs=1 seek=300000 conv=notrunc status=none; echo >>new; mv new log",
         true},
        {"truncate -s 200000 log", true},
        {"rm log", true},
        {"seq 3 >target; ln -s target log", false},
        {"seq 2 9 >target; touch -d @1000 target", true},
        {"seq 1 8 >target; touch -d @1000 target", true},
    };
    g_autoptr(Log) log = get("log");
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        rewrites = 0;
        shell(steps[i].script);
        await_look(log);
        assert_reads_as(log, "log");
        cr_assert_eq(rewrites, steps[i].rewrites, "after %s", steps[i].script);
    }
}

Test(logs, never_mix_the_blocks_of_two_versions)
{
    shell("seq 300000 >log");
    g_autoptr(Log) log = get("log");
    cr_assert_eq(SETTLE(log_refresh(log, LOG_CONTENT, since)), 0);
    shell("seq 2 400000 >log");
    g_autoptr(GBytes) bytes = NULL;
    cr_assert_eq(SETTLE(log_read(log, 0, 10, since, &bytes)), 0);
    cr_assert_eq(rewrites, 1);
    assert_reads_as(log, "log");
}

Test(logs, read_rightly_in_any_order_with_less_memory_than_the_file)
{
    remount(2 * MB, 20000);
    shell("head -c 20000001 /dev/urandom >log");
    g_autofree char *expected = NULL;
    size_t total = 0;
    cr_assert(g_file_get_contents("log", &expected, &total, NULL));
    g_autoptr(Log) log = get("log");
    guint64 requests = link_info(cluster)->requests;
    for (size_t offset = total; offset > total - 4 * MB; offset -= 8192)
        assert_range(log, expected, total, offset - 8192, 8192);
    cr_assert_lt(link_info(cluster)->requests - requests, 64);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 60; i++)
        assert_range(log, expected, total, g_rand_int_range(random, 0, (int)total),
                     g_rand_int_range(random, 1, MB));
    assert_range(log, expected, total, 0, total);
}

Test(logs, that_are_no_readable_files_neither_hang_nor_disturb_the_others)
{
    shell("mkfifo fifo; ln -s /dev/null null; ln -s /dev/zero zero; mkdir folder shut; echo x >closed;"
          "chmod 0 closed shut; echo fine >'a\n$(b) *'");
    const struct {
        const char *name;
        int error;
        guint64 size;
    } cases[] = {{"fifo"},
                 {"null"},
                 {"zero"},
                 {"folder"},
                 {"closed", -EACCES, 2},
                 {"shut/x", -EACCES},
                 {"no\nsuch/file"},
                 {"a\n$(b) *", 0, 5}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Log) log = get(cases[i].name);
        log_prefetch(log, LOG_CONTENT);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Log) log = get(cases[i].name);
        g_autoptr(GBytes) bytes = NULL;
        cr_expect_eq(SETTLE(log_refresh(log, LOG_SIZE, since)), 0, "%s", cases[i].name);
        cr_expect_eq(log_peek(log).size, cases[i].size, "%s", cases[i].name);
        cr_expect_eq(SETTLE(log_read(log, 0, 100, since, &bytes)), cases[i].error, "%s", cases[i].name);
    }
    shell("chmod 600 closed");
    g_autoptr(Log) opened = get("closed");
    await_look(opened);
    assert_reads_as(opened, "closed");
}

Test(logs, give_the_tails_of_a_hundred_huge_files_in_batches)
{
    shell("truncate -s 10G $(seq 100); for i in $(seq 100); do printf %03d $i >>$i; done");
    /* Until the cache's folder has been listed, each log first waits for the disk on its own. */
    g_autoptr(Log) earlier = get("earlier");
    cr_assert_eq(SETTLE(log_refresh(earlier, LOG_SIZE, since)), 0);
    guint64 requests = link_info(cluster)->requests, before = received();
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)log_unref);
    gint64 first_asked = clock_now();
    for (int i = 1; i <= 100; i++) {
        g_autofree char *name = g_strdup_printf("%d", i);
        g_ptr_array_add(all, get(name));
        log_prefetch(all->pdata[i - 1], LOG_CONTENT);
    }
    for (int i = 1; i <= 100; i++) {
        g_autoptr(GBytes) bytes = NULL;
        g_autofree char *expected = g_strdup_printf("%03d", i);
        cr_assert_eq(SETTLE(log_read(all->pdata[i - 1], (10ULL << 30) - 8192, 16384, first_asked, &bytes)),
                     0);
        cr_assert_eq(g_bytes_get_size(bytes), 8195);
        cr_assert_arr_eq((const char *)g_bytes_get_data(bytes, NULL) + 8192, expected, 3);
    }
    /* A crowded machine may get through as few as four files at a time. */
    cr_assert_leq(link_info(cluster)->requests - requests, 30);
    cr_assert_lt(received() - before, 3 * MB);
}

/* Makes the files 1 to `count`. Each takes 50 ms to read, and is then named in the file `read`. */
static GPtrArray *slow_logs(int count)
{
    g_autofree char *script = g_strdup_printf(
        "for i in $(seq %d); do echo $i >$i; done; : >read; printf '#!/bin/sh\\nsleep 0.05; echo $1 >>read\\n"
        "exec /bin/dd \"$@\"' >bin/dd; chmod +x bin/dd",
        count);
    shell(script);
    remount(100 * MB, 3000);
    g_autoptr(Log) earlier = get("earlier");
    cr_assert_eq(SETTLE(log_refresh(earlier, LOG_SIZE, since)), 0);

    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)log_unref);
    for (int i = 1; i <= count; i++) {
        g_autofree char *name = g_strdup_printf("%d", i);
        g_ptr_array_add(all, get(name));
    }
    return all;
}

Test(logs, all_arrive_though_together_they_take_longer_than_the_timeout)
{
    g_autoptr(GPtrArray) all = slow_logs(70);
    gint64 first_asked = clock_now();
    for (guint i = 0; i < all->len; i++)
        cr_assert_eq(log_refresh(all->pdata[i], LOG_OPEN, first_asked), NOT_YET);
    for (guint i = 0; i < all->len; i++) {
        cr_assert_eq(SETTLE(log_refresh(all->pdata[i], LOG_OPEN, first_asked)), 0, "log %u", i + 1);
        cr_assert_eq(log_peek(all->pdata[i]).size, i + 1 < 10 ? 2 : 3);
    }
    shell("test $(wc -l <read) = 70");
}

Test(logs, that_are_prefetched_wait_behind_a_reader_and_end_with_their_walk)
{
    g_autoptr(GPtrArray) all = slow_logs(300);
    for (guint i = 0; i < all->len; i++)
        log_prefetch(all->pdata[i], LOG_CONTENT);
    AWAIT(log_peek(all->pdata[0]).known);
    cr_assert_eq(SETTLE(log_refresh(all->pdata[299], LOG_OPEN, since)), 0);
    shell("test $(grep -n '/300$' read | cut -d: -f1) -le 33");

    AWAIT(!batch_has(all->pdata[298]));
    cr_assert_not(log_peek(all->pdata[298]).known);
}

Test(logs, are_followed_from_before_they_exist_until_after_the_job_has_ended)
{
    g_autoptr(Log) log = get("log");
    log_follow(log);
    AWAIT(log_peek(log).known);
    shell("echo one >log");
    AWAIT(log_peek(log).size == 4);
    g_autoptr(GBytes) bytes = NULL;
    cr_assert_eq(log_read(log, 0, 100, clock_now(), &bytes), 0, "the poll brings the bytes");
    log_seal(log);
    await_look(log);
    shell("echo late >>log");
    AWAIT(log_peek(log).size == 9);
    log_unfollow(log);
    shell("echo later >>log");
    AWAIT(log_peek(log).size == 15);
    assert_reads_as(log, "log");
    cr_assert_eq(rewrites, 0);
}

Test(logs, of_ended_jobs_outlive_the_mount_but_serve_no_other_run)
{
    shell("seq 300000 >log");
    Log *log = get("log");
    assert_reads_as(log, "log");
    log_seal(log);
    log_unref(log);
    remount(100 * MB, 20000);
    cr_assert_lt(read_sealed("log"), 1000);
    shell("test -z \"$(find cache -perm /077)\"");

    guint64 before = received();
    log = logs_get(logs, absolute("log"), "2");
    assert_reads_as(log, "log");
    log_unref(log);
    cr_assert_gt(received() - before, MB);

    remount(100 * MB, 20000);
    shell("seq 2 400000 >log");
    cr_assert_gt(read_sealed("log"), MB);
}

Test(logs, keep_the_disk_within_cache_size_and_drop_the_least_recently_used)
{
    remount(5 * MB, 20000);
    shell("for name in a b c; do head -c 2000000 /dev/urandom >$name; done");
    const char *order[] = {"a", "b", "a", "c"};
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        read_sealed(order[i]);
        remount(5 * MB, 20000);
    }
    shell("test $(cat cache/*/* | wc -c) -le 5242880");
    cr_assert_lt(read_sealed("a"), 1000);
    cr_assert_gt(read_sealed("b"), 100000);
}

Test(logs, read_rightly_from_a_damaged_or_unusable_cache)
{
    const char *damages[] = {
        "for f in cache/*/*-*; do printf XY | dd of=$f bs=1 seek=99 conv=notrunc status=none; done",
        "set -- cache/*/*-*; cp $1 $2; : >$3; rm $4 $5; mkfifo $5",
        "truncate -s 50 cache/*/*",
        "rm -r cache; touch cache",
    };
    shell("seq 200000 >log");
    read_sealed("log");
    for (size_t i = 0; i < G_N_ELEMENTS(damages); i++) {
        remount(100 * MB, 20000);
        shell(damages[i]);
        remount(100 * MB, 20000);
        cr_assert_gt(read_sealed("log"), 100000);
    }
}

Test(logs, that_hang_fail_once_and_then_hold_up_no_other)
{
    shell("echo x | tee stuck >fine; printf '#!/bin/sh\\ncase $1 in *stuck) exec sleep 60; esac\\n"
          "exec /bin/dd \"$@\"' >bin/dd; chmod +x bin/dd");
    remount(100 * MB, 3000);
    g_autoptr(Log) stuck = get("stuck");
    g_autoptr(Log) fine = get("fine");
    log_follow(stuck);
    log_follow(fine);
    log_prefetch(fine, LOG_CONTENT);
    g_autoptr(GBytes) bytes = NULL;
    gint64 first_asked = clock_now();
    int error = SETTLE(log_read(stuck, 0, 10, since, &bytes));
    /* A crowded machine can take so long to end the late script that the link counts as silent. */
    cr_assert_eq(error, link_info(cluster)->state == LINK_UP ? -ETIMEDOUT : -EHOSTUNREACH);
    cr_assert_eq(log_read(stuck, 0, 10, first_asked, &bytes), error);
    if (error == -ETIMEDOUT)
        cr_assert_eq(SETTLE(log_read(fine, 0, 10, first_asked, &bytes)), 0);
    shell("echo y >>fine");
    AWAIT(log_peek(fine).size == 4);
    shell("rm bin/dd");
    AWAIT(log_peek(stuck).size == 2);
    log_unfollow(stuck);
    log_unfollow(fine);
}
