/* The code that fetches each kind of detail. Private to this folder. */
#pragma once

#include "cache/details/answers.h"
#include "cache/details/forms.h"

extern const Source usage_source, log_end_source, highlights_source, last_highlights_source, progress_source,
    check_source, gpus_source, metrics_source, stored_script_source, live_script_source;
