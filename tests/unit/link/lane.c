/* Requests to a real sh, over the local link. */
#include "remote/base/text.h"
#include "remote/link/link.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <glib/gstdio.h>
#include <string.h>

typedef struct {
    bool done;
    int error, status;
    GBytes *out;
    char *err;
} Answer;

static Link *the_link;
static GPtrArray *answers;
static char *home;

static void answer_free(void *data)
{
    Answer *answer = data;
    g_bytes_unref(answer->out);
    g_free(answer->err);
    g_free(answer);
}

static void start(const char *profile)
{
    home = g_dir_make_tmp("slurmfs-lane-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(home, ".profile", NULL);
    cr_assert(g_file_set_contents(path, profile, -1, NULL));
    g_setenv("HOME", home, TRUE);
    g_setenv("SHELL", "/bin/bash", TRUE);
    answers = g_ptr_array_new_with_free_func(answer_free);
    the_link = link_new(&(LinkOptions){.kind = LINK_LOCAL, .timeout_ms = 20000}, NULL, NULL);
}

static void start_sh(void)
{
    start("");
}

/* An exported function makes bash serve the lane, as it does wherever it is /bin/sh. */
static void start_bash(void)
{
    start("module() { :; }; export -f module; export LC_ALL=C.UTF-8\n");
}

static void finish(void)
{
    link_free(the_link);
    g_ptr_array_unref(answers);
    g_spawn_sync(NULL, (char *[]){"rm", "-rf", home, NULL}, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL,
                 NULL, NULL);
    g_free(home);
}

TestSuite(lane, .init = start_sh, .fini = finish, .timeout = 120);
TestSuite(bash_lane, .init = start_bash, .fini = finish, .timeout = 120);

static void on_reply(const LinkReply *reply, void *data)
{
    Answer *answer = data;
    cr_assert_not(answer->done);
    *answer = (Answer){true, reply->error, reply->status, g_bytes_ref(reply->out), g_strdup(reply->err)};
}

static Answer *ask(LinkRequest request)
{
    Answer *answer = g_new0(Answer, 1);
    g_ptr_array_add(answers, answer);
    link_request(the_link, &request, on_reply, answer);
    cr_assert_not(answer->done);
    return answer;
}

#define ASK(...) ask((LinkRequest){.script = __VA_ARGS__})

static Answer *await(Answer *answer)
{
    while (!answer->done)
        g_main_context_iteration(NULL, TRUE);
    return answer;
}

static void assert_prints(Answer *answer, const char *expected)
{
    cr_assert_eq(await(answer)->error, 0, "%s", answer->err);
    g_autofree char *out = text_from_bytes(answer->out);
    cr_assert_str_eq(out, expected, "printed \"%s\" and \"%s\"", out, answer->err);
}

static void append_random(GRand *random, GString *text, int length, int lowest)
{
    static const char awkward[] = "'\"\\\n$`;{}\001\177\303\377 *";
    while (length-- > 0)
        g_string_append_c(text, g_rand_boolean(random)
                                    ? awkward[g_rand_int_range(random, 0, sizeof awkward - 1)]
                                    : (char)g_rand_int_range(random, lowest, 256));
}

static void check_random_bytes(void)
{
    static const int sizes[] = {0, 1, 40, 3000, 70000, 300000};
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    g_autoptr(GPtrArray) expected = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

    for (int round = 0; round < 150; round++) {
        GString *all = g_string_new(NULL), *payload = g_string_new(NULL);
        g_autoptr(GString) first = g_string_new(NULL), second = g_string_new(NULL);
        append_random(random, first, sizes[g_rand_int_range(random, 0, 3)], 1);
        append_random(random, second, sizes[g_rand_int_range(random, 0, 5)], 1);
        append_random(random, payload, sizes[g_rand_int_range(random, 0, 6)], 0);
        bool reads = round % 4;
        g_string_append_printf(all, "%s|%s|", first->str, second->str);
        g_string_append_len(all, payload->str, reads ? (gssize)payload->len : 0);
        g_ptr_array_add(expected, g_string_free_to_bytes(all));

        /* More scripts than a lane remembers. */
        g_autofree char *script =
            g_strdup_printf("printf '%%s|' \"$@\"\n%s\nexit %d", reads ? "cat" : "", round % 90);
        g_autoptr(GBytes) bytes = g_string_free_to_bytes(payload);
        ASK(script, .args = (const char *[]){first->str, second->str, NULL}, .payload = bytes,
            .slow = round % 7 == 0);
    }
    for (guint i = 0; i < expected->len; i++) {
        Answer *answer = await(answers->pdata[i]);
        cr_assert(answer->error == 0 && answer->status == (int)i % 90, "request %u: %s", i, answer->err);
        cr_assert(g_bytes_equal(answer->out, expected->pdata[i]), "request %u", i);
    }
}

static void check_late_scripts(void)
{
    g_autoptr(GBytes) unread = g_bytes_new_take(g_malloc0(4 << 20), 4 << 20);
    Answer *stubborn =
        ASK("trap '' TERM PIPE; until [ -e go ] || [ ! -e .profile ]; do echo stale; sleep 0.1; done",
            .timeout_ms = 300);
    Answer *expired = ASK("touch changed", .changes = true, .timeout_ms = 100, .payload = unread);
    Answer *stuck = ASK("sh -c 'echo $$ >pid; exec sleep 100'", .timeout_ms = 1000, .payload = unread);
    Answer *slow = ASK("sleep 100", .timeout_ms = 300, .slow = true);

    assert_prints(ASK("sleep 0.3; touch go; while kill -0 $(cat pid); do sleep 0.1; done; ls"), "go\npid\n");
    cr_assert_eq(stubborn->error, -ETIMEDOUT);
    cr_assert_eq(expired->error, -EHOSTUNREACH);
    cr_assert_eq(stuck->error, -ETIMEDOUT);
    cr_assert_eq(await(slow)->error, -ETIMEDOUT);
    cr_assert_eq(link_info(the_link)->generation, 1);
}

Test(lane, random_arguments_and_payloads_arrive_as_they_are)
{
    check_random_bytes();
}

Test(bash_lane, random_arguments_and_payloads_arrive_as_they_are)
{
    assert_prints(ASK("echo ${BASH_VERSION+bash} $LC_ALL", .lane = LANE_FILES), "bash C.UTF-8\n");
    g_ptr_array_set_size(answers, 0);
    check_random_bytes();
}

Test(lane, a_late_script_fails_alone_even_if_it_will_not_die)
{
    check_late_scripts();
}

Test(bash_lane, a_late_script_fails_alone_even_if_it_will_not_die)
{
    check_late_scripts();
}

static void check_late_slow_script(void)
{
    Answer *slow = ASK("sh -c 'echo $$ >pid; exec sleep 100'; :", .timeout_ms = 1000, .slow = true);
    cr_assert_eq(await(slow)->error, -ETIMEDOUT);
    assert_prints(ASK("while grep -qs ') [^Z] ' /proc/$(cat pid)/stat; do sleep 0.1; done; echo ended"),
                  "ended\n");
}

Test(lane, a_late_slow_script_is_ended_while_the_lane_is_idle)
{
    check_late_slow_script();
}

Test(bash_lane, a_late_slow_script_is_ended_while_the_lane_is_idle)
{
    check_late_slow_script();
}

Test(lane, requests_behind_a_late_one_about_the_same_thing_are_not_run)
{
    static const char script[] = "[ $2 != stuck ] || [ -e mended ] || sleep 100; echo $1";
    Answer *late = ASK(script, .args = (const char *[]){"1", "stuck", NULL}, .timeout_ms = 1000);
    Answer *alike = ASK(script, .args = (const char *[]){"2", "stuck", NULL});
    Answer *other = ASK(script, .args = (const char *[]){"3", "sound", NULL});
    cr_assert_eq(await(late)->error, -ETIMEDOUT);
    cr_assert_eq(await(alike)->error, -EHOSTUNREACH);
    assert_prints(other, "3\n");
    assert_prints(ASK("touch mended; sleep 1"), "");
    assert_prints(ASK(script, .args = (const char *[]){"4", "stuck", NULL}), "4\n");
}

Test(lane, no_script_can_disturb_the_next)
{
    g_autoptr(GBytes) commands = g_bytes_new_static("\ntouch ran\n", 11);
    cr_assert_neq(await(ASK("if then (", .payload = commands))->status, 0);
    cr_assert_eq(await(ASK("set; cd /; x=1; umask 777; cat; exec false"))->status, 1);
    Answer *noisy = await(ASK("yes | head -c 1000000 >&2; echo out"));
    cr_assert(strlen(noisy->err) == 65536 && g_bytes_get_size(noisy->out) == 4);
    assert_prints(ASK("[ \"$PWD\" = \"$HOME\" ] && echo \"$x$#\"; ls"), "0\n");
}

Test(lane, output_is_bounded)
{
    assert_prints(ASK("printf 1234", .max_output = 4), "1234");
    cr_assert_eq(await(ASK("printf 12345", .max_output = 4))->error, -EMSGSIZE);
    cr_assert_eq(await(ASK("yes", .max_output = 4))->error, -EMSGSIZE);
    cr_assert_eq(await(ASK("yes", .max_output = 4, .slow = true))->error, -EMSGSIZE);
    assert_prints(ASK("echo well"), "well\n");
}

Test(lane, a_transfer_that_moves_is_not_late)
{
    g_autoptr(GBytes) payload = g_bytes_new_take(g_malloc0(3000000), 3000000);
    Answer *down =
        ASK("for i in $(seq 30); do head -c 100000 /dev/zero; sleep 0.1; done", .timeout_ms = 2000);
    assert_prints(ASK("for i in $(seq 30); do head -c 100000; sleep 0.1; done | wc -c", .timeout_ms = 2000,
                      .payload = payload, .lane = LANE_FILES),
                  "3000000\n");
    cr_assert_eq(g_bytes_get_size(await(down)->out), 3000000);
}

Test(lane, neither_a_slow_request_nor_the_other_lane_holds_one_up)
{
    static const char waits[] = "until [ -e go ]; do sleep 0.05; done; echo went";
    Answer *slow = ASK(waits, .slow = true), *files = ASK(waits, .lane = LANE_FILES);
    assert_prints(ASK("touch go"), "");
    assert_prints(slow, "went\n");
    assert_prints(files, "went\n");
}

Test(lane, an_urgent_request_overtakes_those_that_have_not_been_sent)
{
    static const Priority asked[] = {PRIORITY_BULK, PRIORITY_NORMAL, PRIORITY_STATE, PRIORITY_NORMAL,
                                     PRIORITY_ACTION};
    g_autoptr(GBytes) jam = g_bytes_new_take(g_malloc0(8 << 20), 8 << 20);
    ASK(":", .payload = jam);
    for (size_t i = 0; i < G_N_ELEMENTS(asked); i++)
        ASK("printf $1 >>order", .args = (const char *[]){(char[]){(char)('0' + i), 0}, NULL},
            .priority = asked[i]);
    assert_prints(ASK("cat order", .priority = PRIORITY_BULK), "42130");
}

static void check_turns(void)
{
    static const char waits[] =
        "wc -c; eval \"$link_await_turn\"; printf $1 >>started; echo \"$link_go_on\" >&6; "
        "until [ -e go$1 ] || [ ! -e .profile ]; do sleep 0.1; done; [ $1 = b ] || echo $1";
    g_autoptr(GBytes) large = g_bytes_new_take(g_malloc0(700000), 700000);
    Answer *a =
        ASK(waits, .lane = LANE_SUBMIT, .at_once = 2, .args = (const char *[]){"a", NULL}, .payload = large);
    Answer *b = ASK(waits, .lane = LANE_SUBMIT, .at_once = 2, .args = (const char *[]){"b", NULL});
    /* It waits for longer than its time, and leaves its payload unread. */
    Answer *c = ASK("printf c >>started; exit 3", .lane = LANE_SUBMIT, .at_once = 2, .payload = large,
                    .changes = true, .timeout_ms = 1200);

    assert_prints(ASK("until grep -q b started; do sleep 0.1; done; sleep 0.5; cat started; touch gob"),
                  "ab");
    assert_prints(b, "0\n");
    cr_assert(await(c)->error == 0 && c->status == 3, "%s", c->err);
    cr_assert_not(a->done);
    assert_prints(ASK("touch goa; cat started", .lane = LANE_SUBMIT), "abc");
    assert_prints(a, "700000\na\n");
}

Test(lane, slow_requests_that_take_turns_start_in_order_and_only_so_many_run)
{
    check_turns();
}

Test(bash_lane, slow_requests_that_take_turns_start_in_order_and_only_so_many_run)
{
    check_turns();
}

/* The first may be slow on a loaded machine, so an overlap is a fault only if it came within that second. */
Test(lane, the_next_turn_prepares_while_one_works_but_does_not_work_beside_it)
{
    static const char first[] = "date +%s%N >began; echo \"$link_go_on\" >&6; "
                                "until [ -e prepared ]; do sleep 0.01; done; sleep 0.2; touch ended";
    static const char second[] = "touch prepared; eval \"$link_await_turn\"; "
                                 "[ -e ended ] || [ $(($(date +%s%N) - $(cat began))) -gt 980000000 ]";
    Answer *a = ASK(first, .lane = LANE_SUBMIT, .at_once = 4),
           *b = ASK(second, .lane = LANE_SUBMIT, .at_once = 4);
    cr_assert(await(a)->error == 0 && await(b)->error == 0);
    cr_assert_eq(b->status, 0);
}

Test(lane, a_detached_child_outlives_a_late_script_and_the_connection)
{
    Answer *late = ASK("( (until [ -e go ] || [ ! -e .profile ]; do sleep 0.05; done; touch survived) "
                       ">/dev/null 2>&1 & ); sleep 100",
                       .timeout_ms = 1000);
    cr_assert_eq(await(late)->error, -ETIMEDOUT);
    link_reconnect(the_link);
    assert_prints(ASK("touch go; until [ -e survived ]; do sleep 0.05; done"), "");
    cr_assert_eq(link_info(the_link)->generation, 2);
}

static void free_link(const LinkReply *reply, void *data)
{
    link_free(the_link);
    the_link = NULL;
}

Test(lane, freeing_the_link_from_a_callback_answers_the_rest_truthfully)
{
    g_autoptr(GBytes) jam = g_bytes_new_take(g_malloc0(8 << 20), 8 << 20);
    link_request(the_link, &(LinkRequest){.script = ":", .lane = LANE_FILES}, free_link, NULL);
    Answer *sent = ASK("while [ -e .profile ]; do sleep 0.1; done", .payload = jam), *unsent = ASK(":");
    cr_assert_eq(await(sent)->error, -ETIMEDOUT);
    cr_assert_eq(await(unsent)->error, -EHOSTUNREACH);
}
