sources += files('clock.c', 'fields.c', 'readahead.c', 'text.c', 'work.c')
