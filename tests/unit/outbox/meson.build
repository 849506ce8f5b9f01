unit_sources = mounted_sources + files('submission.c', 'reruns.c', 'cancel_many.c', 'pieces.c', 'random.c')
