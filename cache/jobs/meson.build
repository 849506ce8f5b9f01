sources += files('attempts.c', 'tasks.c')
