unit_sources = files('fields.c', 'text.c', 'work.c')
