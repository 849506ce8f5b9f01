sources += files('answers.c', 'check.c', 'details.c', 'excerpts.c', 'scripts.c', 'source.c', 'usage.c')
sources += embed.process('custom-check.sh')
