sources += files(
  'after.c',
  'cancel_many.c',
  'cleanup.c',
  'control.c',
  'fetch.c',
  'outbox.c',
  'outcome.c',
  'queue.c',
  'send.c',
  'submission.c',
)
sources += embed.process('import-failure.sh')
