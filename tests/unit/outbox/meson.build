unit_sources = mounted_sources + files('submission.c', 'random.c')
