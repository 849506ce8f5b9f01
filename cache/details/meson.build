sources += files('answers.c', 'check.c', 'details.c', 'excerpts.c', 'forms.c', 'scripts.c', 'shared_logs.c', 'storage.c', 'usage.c')
sources += embed.process('custom-check.sh')
