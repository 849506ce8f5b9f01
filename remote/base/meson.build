sources += files('clock.c', 'fields.c', 'gzip.c', 'readahead.c', 'tar.c', 'text.c', 'work.c')
