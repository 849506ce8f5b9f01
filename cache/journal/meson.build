sources += files('database.c', 'journal.c')
