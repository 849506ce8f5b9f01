sources += files('shell.c')
sources += embed.process('first-gpus.sh', 'shell.sh', 'tunnel.sh')
sources += files('ctl.c', 'describe.c', 'generated.c', 'hook.c', 'indexes.c', 'job.c', 'jobs.c', 'logs.c', 'notify.c', 'root.c', 'streams.c', 'tasks.c', 'tree.c')
