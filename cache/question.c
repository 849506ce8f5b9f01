#include "cache/question.h"

#include <errno.h>

void question_ask(Question *question)
{
    question->running = true;
    question->asked_at = clock_now();
}

void question_answer(Question *question, int error)
{
    *question = (Question){false, question->asked_at, error, question->asked_at, clock_now()};
}

bool question_serves(const Question *question, gint64 since, gint64 lifetime, gint64 expired_at)
{
    if (question->error || question->began_at <= expired_at)
        lifetime = 0;
    return question->ended_at && since - question->ended_at <= lifetime;
}

int question_failure(const Question *question, gint64 since, gint64 memory)
{
    return since - question->ended_at <= (question->error == -EHOSTUNREACH ? 0 : memory) ? question->error
                                                                                         : 0;
}
