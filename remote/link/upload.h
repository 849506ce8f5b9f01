/*
 * Sends payloads in pieces, and no faster than the line carries them. What a line has been given cannot be
 * overtaken, not even on another lane, so a payload that was written at once would hold up every cancel.
 *
 * A piece is its size on a line, then its bytes. serve.sh says when it has taken one.
 */
#pragma once

#include "remote/link/wire.h"

typedef struct Upload Upload;

/* `wire` and the counter `sent` must outlive it. */
Upload *upload_new(Wire *wire, guint64 *sent);
void upload_free(Upload *upload);

/* Starts on the payload of the request `id`, whose command has just been sent. */
void upload_start(Upload *upload, guint64 id, GBytes *payload);
/* Whether part of a payload is still to be sent, so that nothing else may be. */
bool upload_is_sending(const Upload *upload);

void upload_piece_taken(Upload *upload, guint64 id);
/* The cluster takes no more of that request's payload, nor of an earlier one's. */
void upload_stop(Upload *upload, guint64 id);
