unit_sources = files('browse.c', 'fixture.c', 'logs.c', 'marks.c')
