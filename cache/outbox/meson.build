sources += files(
  'after.c',
  'cleanup.c',
  'control.c',
  'fetch.c',
  'outbox.c',
  'outcome.c',
  'plan.c',
  'queue.c',
  'send.c',
  'submission.c',
)
sources += embed.process('import-failure.sh')
