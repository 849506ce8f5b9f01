/* history/MONTH, and the same files in history/DAY. */
#pragma once

#include "fs/node/member.h"

extern const Member period_member;
