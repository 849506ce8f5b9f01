unit_sources = files('excerpt.c', 'numbers.c', 'parsers.c', 'views.c')
