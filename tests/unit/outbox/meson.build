unit_sources = mounted_sources + files('submission.c', 'pieces.c', 'random.c')
