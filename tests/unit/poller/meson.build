unit_sources = mounted_sources + files('tracking.c', 'random.c')
