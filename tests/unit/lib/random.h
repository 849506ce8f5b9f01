/* What the random tests of the machines share. */
#pragma once

#include "tests/unit/lib/mounted.h"

extern GRand *dice;

/* Calls `round` that many times, each with a new mount and seed. $SOAK makes it more, and $SEED others. */
void random_play(void (*round)(void), int count);
bool one_in(int count);
/* Fails the test unless it `holds`, showing the seed and the events of the directory `dir`. */
void random_check(bool holds, const char *condition, const char *dir);
