/*
 * The fuzz targets. FUZZ_TARGET names the one that a process runs. A target reads any bytes, and aborts when
 * a parser breaks one of its promises.
 */
#pragma once

#include "remote/base/text.h"

#include <stdint.h>
#include <string.h>

/* `text` has a NUL after `length` bytes, and may have others before. */
void fuzz_spec(const char *text, size_t length);
void fuzz_config(const char *text, size_t length);
void fuzz_frame(const char *text, size_t length);
void fuzz_slurm(const char *text, size_t length);
void fuzz_ranges(const char *text, size_t length);
void fuzz_log_path(const char *text, size_t length);
void fuzz_status(const char *text, size_t length);

/* What libFuzzer calls, and mutate.c in its place. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* As the journal would store and load it. Takes `json`. */
json_t *fuzz_through_text(json_t *json);
