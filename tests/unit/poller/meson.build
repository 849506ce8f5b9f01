unit_sources = mounted_sources + files('tracking.c', 'pace.c', 'storing.c', 'random.c')
