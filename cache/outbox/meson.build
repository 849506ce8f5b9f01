sources += files('plan.c')
sources += files('after.c', 'chores.c', 'control.c', 'outbox.c', 'submit.c')
sources += embed.process('import-failure.sh')
