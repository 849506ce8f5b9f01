sources += files('shell.c')
sources += embed.process('shell.sh', 'tunnel.sh')
