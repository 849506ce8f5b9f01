#include "cache/question.h"

#include <criterion/criterion.h>
#include <errno.h>

static Question ended_with(int error)
{
    Question question = {0};
    question_ask(&question);
    question_answer(&question, error);
    return question;
}

Test(question, a_success_serves_for_its_lifetime_unless_it_has_expired)
{
    Question never = {0}, done = ended_with(0);

    cr_expect_not(question_serves(&never, 0, G_MAXINT64, -1));
    cr_expect(question_serves(&done, done.ended_at + 10, 10, 0));
    cr_expect_not(question_serves(&done, done.ended_at + 11, 10, 0));
    cr_expect_not(question_serves(&done, done.ended_at + 1, 10, done.began_at));
    cr_expect(question_serves(&done, done.began_at, 10, done.began_at));
}

Test(question, a_failure_is_for_those_who_waited_and_a_costly_one_is_remembered)
{
    Question failed = ended_with(-EIO), unsent = ended_with(-EHOSTUNREACH);

    cr_expect(question_serves(&failed, failed.began_at, 10, 0));
    cr_expect_not(question_serves(&failed, failed.ended_at + 1, 10, 0));
    cr_expect_eq(question_failure(&failed, failed.ended_at + 10, 10), -EIO);
    cr_expect_eq(question_failure(&failed, failed.ended_at + 11, 10), 0);
    cr_expect_eq(question_failure(&unsent, unsent.began_at, 10), -EHOSTUNREACH);
    cr_expect_eq(question_failure(&unsent, unsent.ended_at + 1, 10), 0);
}
