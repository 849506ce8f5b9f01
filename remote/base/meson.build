sources += files('clock.c', 'text.c', 'work.c')
