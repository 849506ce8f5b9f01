sources += files('ranges.c', 'record.c', 'staged.c')
