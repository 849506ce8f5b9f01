unit_sources = files('database.c', 'table.c')
