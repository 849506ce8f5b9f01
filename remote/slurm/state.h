/*
 * A job's state. Records keep it as Slurm's own word, since later releases add words and users must see them.
 * The program decides by the enums here.
 */
#pragma once

#include <stdbool.h>

/* The states that the program tells apart. */
typedef enum {
    STATE_UNKNOWN,
    STATE_COMPLETED,
    STATE_PENDING,
    STATE_RUNNING,
    STATE_FAILED,
    STATE_CANCELLED,
    STATE_TIMEOUT,
    STATE_OUT_OF_MEMORY,
    STATE_NODE_FAIL,
    STATE_BOOT_FAIL,
    STATE_PREEMPTED,
    STATE_REVOKED,
    STATE_COMPLETING,
    STATE_REQUEUED,
    STATE_RESIZING,
    STATE_OTHER,
} State;

/* Every word of `status` belongs to one of these. An array is in the first that one of its tasks is in. */
typedef enum {
    PHASE_RUNNING,
    PHASE_PAUSED,
    PHASE_PENDING,
    PHASE_ERROR,
    PHASE_UNKNOWN,
    PHASE_CANCELED,
    PHASE_DONE,
    PHASE_DRAFT,
} Phase;

/* These take any word of `status`, and NULL for UNKNOWN. */
State state_of(const char *word);
Phase state_phase(const char *word);
/* Whether Slurm has finished with a job in this state, unless it requeues it. False for UNKNOWN. */
bool state_is_final(const char *word);

/* Not for STATE_OTHER. */
const char *state_word(State state);
/* As in info.json. */
const char *phase_word(Phase phase);
/* The state of an array that is in this phase. */
State phase_state(Phase phase);
