unit_sources = files('excerpt.c', 'parsers.c', 'views.c')
