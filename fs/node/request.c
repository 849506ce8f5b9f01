#include "fs/node/request.h"

int request_need_caller(Request *request)
{
    request->wait.for_caller = request->caller.inspection == CALLER_NOT_INSPECTED;
    return request->wait.for_caller ? NOT_YET : 0;
}

Requester request_requester(Request *request)
{
    return (Requester){request->caller.label, request->since, &request->progress.outcome};
}

void request_clear_progress(Request *request)
{
    outcome_release(request->progress.outcome);
    if (request->progress.data)
        request->progress.data_free(request->progress.data);
    request->progress = (Progress){0};
}

int unless_timed_out(const Request *request, int result)
{
    return result == NOT_YET && (request->timed_out || request->cached_only) ? 0 : result;
}

bool request_has_expired(const Request *request)
{
    const Wait *wait = &request->wait;
    return request->timed_out && !wait->no_deadline && !wait->endless && !wait->for_caller;
}
