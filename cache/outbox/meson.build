sources += files(
  'after.c',
  'cancel_many.c',
  'cleanup.c',
  'control.c',
  'copy.c',
  'fetch.c',
  'outbox.c',
  'outcome.c',
  'purge.c',
  'queue.c',
  'send.c',
  'submission.c',
)
sources += embed.process('awaited-failure.sh')
