#include "tests/fuzz/fuzz.h"

static const struct {
    const char *name;
    void (*run)(const char *text, size_t length);
} targets[] = {
    {"spec", fuzz_spec},     {"config", fuzz_config},     {"frame", fuzz_frame},   {"slurm", fuzz_slurm},
    {"ranges", fuzz_ranges}, {"log_path", fuzz_log_path}, {"status", fuzz_status},
};

static size_t chosen_target(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
        if (g_strcmp0(targets[i].name, g_getenv("FUZZ_TARGET")) == 0)
            return i;
    g_error("FUZZ_TARGET names no target of " __FILE__);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*run)(const char *text, size_t length);
    if (!run) {
        run = targets[chosen_target()].run;
        g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    }
    /* Of the exact size, so that the sanitizer sees a read past the end. */
    g_autofree char *text = g_malloc0(size + 1);
    if (size)
        memcpy(text, data, size);
    run(text, size);
    return 0;
}

json_t *fuzz_through_text(json_t *json)
{
    g_autofree char *text = json_dumps(json, 0);
    json_decref(json);
    g_assert_nonnull(text);
    return json_loads(text, 0, NULL);
}
