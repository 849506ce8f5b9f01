sources += files('text.c', 'work.c')
