#include "remote/base/work.h"

#include <criterion/criterion.h>

TestSuite(work, .timeout = 60);

/* Work that blocks until it is let through, and notes what it was told. */
typedef struct {
    GAsyncQueue *gate;
    GThread *ran_on;
    int on_time, late, destroyed;
} Probe;

static void probe_run(void *data)
{
    Probe *probe = data;
    g_async_queue_pop(probe->gate);
    probe->ran_on = g_thread_self();
}

static void probe_done(void *data, bool late)
{
    Probe *probe = data;
    *(late ? &probe->late : &probe->on_time) += 1;
}

static void probe_destroy(void *data)
{
    Probe *probe = data;
    g_async_queue_unref(probe->gate);
    probe->destroyed++;
}

static void probe_start(Probe *probe, unsigned timeout_ms)
{
    *probe = (Probe){.gate = g_async_queue_new()};
    work_start(probe_run, probe_done, probe_destroy, probe, timeout_ms);
}

static void probe_finish(Probe *probe)
{
    g_async_queue_push(probe->gate, probe);
    while (!probe->destroyed)
        g_main_context_iteration(NULL, TRUE);
}

Test(work, runs_off_the_loop_and_reports_once)
{
    Probe probe;
    probe_start(&probe, 50000);
    probe_finish(&probe);
    cr_expect(probe.on_time == 1 && probe.late == 0);
    cr_expect(probe.ran_on && probe.ran_on != g_thread_self());
}

Test(work, late_work_is_reported_once_and_keeps_its_data_until_it_ends)
{
    Probe probe;
    probe_start(&probe, 1);
    while (!probe.late)
        g_main_context_iteration(NULL, TRUE);
    cr_expect_eq(probe.destroyed, 0);
    probe_finish(&probe);
    cr_expect(probe.on_time == 0 && probe.late == 1);
}

Test(work, stuck_work_holds_up_no_other)
{
    Probe probes[20];
    for (size_t i = 0; i < G_N_ELEMENTS(probes); i++)
        probe_start(&probes[i], 0);
    for (size_t i = G_N_ELEMENTS(probes); i-- > 0;) {
        probe_finish(&probes[i]);
        cr_expect_eq(probes[i].on_time, 1);
    }
}
