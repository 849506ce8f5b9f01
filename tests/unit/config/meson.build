unit_sources = files('config.c')
