#include "remote/slurm/state.h"

#include <glib.h>

static const struct {
    const char *word;
    Phase phase;
    bool final;
} states[] = {
    [STATE_UNKNOWN] = {"UNKNOWN", PHASE_UNKNOWN},
    [STATE_COMPLETED] = {"COMPLETED", PHASE_DONE, true},
    [STATE_PENDING] = {"PENDING", PHASE_PENDING},
    [STATE_RUNNING] = {"RUNNING", PHASE_RUNNING},
    [STATE_FAILED] = {"FAILED", PHASE_ERROR, true},
    [STATE_CANCELLED] = {"CANCELLED", PHASE_CANCELED, true},
    [STATE_TIMEOUT] = {"TIMEOUT", PHASE_ERROR, true},
    [STATE_OUT_OF_MEMORY] = {"OUT_OF_MEMORY", PHASE_ERROR, true},
    [STATE_NODE_FAIL] = {"NODE_FAIL", PHASE_ERROR, true},
    [STATE_BOOT_FAIL] = {"BOOT_FAIL", PHASE_ERROR, true},
    [STATE_PREEMPTED] = {"PREEMPTED", PHASE_ERROR, true},
    [STATE_REVOKED] = {"REVOKED", PHASE_CANCELED, true},
    [STATE_COMPLETING] = {"COMPLETING", PHASE_RUNNING},
    [STATE_REQUEUED] = {"REQUEUED", PHASE_PENDING},
    [STATE_RESIZING] = {"RESIZING", PHASE_RUNNING},
    /* These are STATE_OTHER. */
    {"DEADLINE", PHASE_ERROR, true},
    {"LAUNCH_FAILED", PHASE_ERROR, true},
    {"RECONFIG_FAIL", PHASE_ERROR, true},
    {"CONFIGURING", PHASE_RUNNING},
    {"POWER_UP_NODE", PHASE_RUNNING},
    {"SIGNALING", PHASE_RUNNING},
    {"STAGE_OUT", PHASE_RUNNING},
    {"UPDATE_DB", PHASE_RUNNING},
    {"SUSPENDED", PHASE_PAUSED},
    {"STOPPED", PHASE_PAUSED},
    {"REQUEUE_FED", PHASE_PENDING},
    {"REQUEUE_HOLD", PHASE_PENDING},
    {"RESV_DEL_HOLD", PHASE_PENDING},
    {"SPECIAL_EXIT", PHASE_PENDING},
    {"EXPEDITING", PHASE_PENDING},
    {"SUBMITTING", PHASE_PENDING},
    {"DRAFT", PHASE_DRAFT},
    {"REJECTED", PHASE_ERROR},
};

static const struct {
    const char *word;
    State of_array;
} phases[] = {
    [PHASE_RUNNING] = {"running", STATE_RUNNING}, [PHASE_PAUSED] = {"paused", STATE_RUNNING},
    [PHASE_PENDING] = {"pending", STATE_PENDING}, [PHASE_ERROR] = {"error", STATE_FAILED},
    [PHASE_UNKNOWN] = {"unknown", STATE_UNKNOWN}, [PHASE_CANCELED] = {"canceled", STATE_CANCELLED},
    [PHASE_DONE] = {"done", STATE_COMPLETED},     [PHASE_DRAFT] = {"draft", STATE_UNKNOWN},
};

/* A word that is not in the table gets UNKNOWN's row. */
static size_t row_of(const char *word)
{
    for (size_t i = 1; word && i < G_N_ELEMENTS(states); i++)
        if (g_str_equal(word, states[i].word))
            return i;
    return STATE_UNKNOWN;
}

State state_of(const char *word)
{
    size_t row = row_of(word);
    return row < STATE_OTHER && (!word || g_str_equal(word, states[row].word)) ? (State)row : STATE_OTHER;
}

Phase state_phase(const char *word)
{
    return states[row_of(word)].phase;
}

bool state_is_final(const char *word)
{
    return states[row_of(word)].final;
}

const char *state_word(State state)
{
    return states[state].word;
}

const char *phase_word(Phase phase)
{
    return phases[phase].word;
}

State phase_state(Phase phase)
{
    return phases[phase].of_array;
}
