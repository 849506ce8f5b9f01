sources += files(
  'attempts.c',
  'carried.c',
  'document.c',
  'files.c',
  'job.c',
  'jobs.c',
  'marks.c',
  'persist.c',
  'plan.c',
  'table.c',
  'tasks.c',
)
