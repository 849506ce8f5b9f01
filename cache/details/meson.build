sources += files('check.c', 'details.c', 'excerpts.c', 'scripts.c', 'source.c', 'shelf.c', 'usage.c')
sources += embed.process('custom-check.sh')
