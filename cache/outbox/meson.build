sources += files(
  'after.c',
  'cancel_many.c',
  'cleanup.c',
  'control.c',
  'copy.c',
  'fetch.c',
  'later.c',
  'offer.c',
  'outbox.c',
  'outcome.c',
  'purge.c',
  'queue.c',
  'room.c',
  'send.c',
  'submission.c',
)
sources += embed.process('awaited-failure.sh', 'enter-piece.sh', 'prepare-piece.sh')
