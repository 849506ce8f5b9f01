/*
 * A clock that moves only when the test says so. Linking clock.c here replaces the product's clock and its
 * worker threads, so that a test runs the same way every time.
 */
#pragma once

#include "remote/base/clock.h"

/* Runs the loop until nothing more is due. */
void test_settle(void);
/* Lets that much time pass, and runs each timer when its moment comes. */
void test_pass(gint64 microseconds);
/* As a laptop that sleeps: timers stand still. */
void test_suspend(gint64 microseconds);
