sources += files('shell.c')
sources += embed.process('first-gpus.sh', 'shell.sh', 'tunnel.sh')
