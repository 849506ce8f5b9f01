sources += files('clock.c', 'fields.c', 'gunzip.c', 'readahead.c', 'text.c', 'work.c')
