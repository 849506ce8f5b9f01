unit_sources = files('database.c', 'question.c', 'table.c')
