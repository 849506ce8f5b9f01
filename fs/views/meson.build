sources += files(
  'diagnosis.c',
  'facts.c',
  'format.c',
  'info.c',
  'overview.c',
  'queue.c',
  'rules.c',
  'storage.c',
  'table.c',
  'tasks.c',
  'topic.c',
  'usage.c',
)
