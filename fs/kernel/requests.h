/* libfuse's callbacks, each of which only packs its arguments into an Operation. */
#pragma once

#include <fuse_lowlevel.h>

extern const struct fuse_lowlevel_ops request_callbacks;
