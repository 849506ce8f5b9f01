sources += files('clock.c', 'readahead.c', 'text.c', 'work.c')
