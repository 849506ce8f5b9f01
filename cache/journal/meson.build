sources += files('database.c', 'document.c', 'journal.c')
