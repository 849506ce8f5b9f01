sources += files('config.c', 'document.c', 'parse.c', 'typing.c')
