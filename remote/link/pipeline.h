/* The requests in flight to one running serve.sh: sends them, and matches the frames that come back. */
#pragma once

#include "remote/link/frame.h"
#include "remote/link/request.h"
#include "remote/link/wire.h"

typedef struct Pipeline Pipeline;

/* `clock` is the cluster's, just received. `wire` and `totals` must outlive the pipeline. */
Pipeline *pipeline_new(Wire *wire, const char *nonce, gint64 clock, LinkInfo *totals);

/* Fails what is in flight, for the reason `why`. */
void pipeline_free(Pipeline *pipeline, const char *why);

void pipeline_send(Pipeline *pipeline, Request *request);
void pipeline_ping(Pipeline *pipeline);

/* How large the next frame of the lane's output may be. */
size_t pipeline_limit(Pipeline *pipeline);
void pipeline_take(Pipeline *pipeline, const Frame *frame);
void pipeline_take_side(Pipeline *pipeline, const Frame *frame);

/* Fails the slow requests that gave no sign of life in the `silence` microseconds before `heard`. */
void pipeline_sweep(Pipeline *pipeline, gint64 heard, gint64 silence);

bool pipeline_is_idle(Pipeline *pipeline);
bool pipeline_has_slow(Pipeline *pipeline);
bool pipeline_is_uploading(Pipeline *pipeline);
