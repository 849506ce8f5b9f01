/*
 * A link without a cluster. Linking link.c here replaces the product's link, and the few calls above it that
 * only turn text into structs. It answers from lib/slurm.h, on the clock of lib/clock.h, and loses or delays
 * what the test tells it to.
 */
#pragma once

#include "tests/unit/lib/slurm.h"

typedef enum {
    CALL_CLAIM,
    CALL_SQUEUE,
    CALL_ACT,
    CALL_SACCT,
    CALL_MARKS,
    CALL_FILES,
    CALL_SYNC,
    CALL_FETCH,
    CALL_KINDS,
} CallKind;

typedef enum {
    FATE_ANSWERED,
    FATE_REPLY_LOST,
    FATE_REQUEST_LOST, /* the mount cannot tell this from the last */
    FATE_NOT_SENT,     /* and this it can */
    FATES,
} Fate;

typedef struct {
    Fate fate[CALL_KINDS];
    int delay_ms[CALL_KINDS]; /* between running and answering */
    int calls[CALL_KINDS];
    GRand *chaos; /* if set, it picks each call's fate and delays */
} LinkScript;

extern LinkScript script;

void link_script_reset(void);
/* Going down fails every call in flight. Those that had not run yet may still do so. */
void link_set_up(bool up);
