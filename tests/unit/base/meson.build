unit_sources = files('fields.c', 'readahead.c', 'text.c', 'work.c')
