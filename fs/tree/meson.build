sources += files('shell.c')
sources += embed.process('first-gpus.sh', 'shell.sh', 'tunnel.sh')
sources += files('clone.c', 'ctl.c', 'desk.c', 'generated.c', 'indexes.c', 'item.c', 'job.c', 'jobs.c', 'local.c', 'logs.c', 'root.c', 'save.c', 'streams.c', 'tree.c', 'writing.c')
