sources += files('blocks.c', 'browse.c', 'logs.c', 'read.c', 'refresh.c', 'store.c')
