sources += files('check.c', 'details.c', 'excerpts.c', 'scripts.c', 'source.c', 'store.c', 'usage.c')
sources += embed.process('custom-check.sh')
