sources += files(
  'answers.c',
  'check.c',
  'details.c',
  'excerpts.c',
  'forms.c',
  'gpus.c',
  'metrics.c',
  'numbers.c',
  'periods.c',
  'scripts.c',
  'shared_logs.c',
  'storage.c',
  'usage.c',
)
sources += embed.process('custom-check.sh', 'new-lines.sh', 'read-samples.sh')
