unit_sources = files('text.c', 'work.c')
