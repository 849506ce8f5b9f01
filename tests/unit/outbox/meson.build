unit_sources = mounted_sources + files('submission.c', 'pieces.c', 'cancel_many.c', 'random.c')
