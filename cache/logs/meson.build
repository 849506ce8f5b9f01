sources += files('batch.c', 'blocks.c', 'browse.c', 'log.c', 'log_table.c', 'read.c', 'refresh.c', 'store.c')
