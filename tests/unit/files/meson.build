unit_sources = files('ignore.c')
