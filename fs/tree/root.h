/* The tables of the top of the mount, of cluster/ and of by-state/. */
#pragma once

#include "fs/node/member.h"

extern const Member root_member;
