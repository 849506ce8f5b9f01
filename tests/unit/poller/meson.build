unit_sources = mounted_sources + files('tracking.c', 'storing.c', 'random.c')
