subdir('outbox')
subdir('logs')
subdir('details')
sources += files('job.c')
