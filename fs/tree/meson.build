sources += files(
  'ctl.c',
  'describe.c',
  'generated.c',
  'hook.c',
  'indexes.c',
  'job.c',
  'jobs.c',
  'logs.c',
  'notify.c',
  'root.c',
  'shell.c',
  'ssh_hosts.c',
  'streams.c',
  'tasks.c',
  'tree.c',
)
sources += embed.process('shell-enter.sh', 'shell-node.sh', 'shell-sshd.sh', 'shell-variables.sh', 'shell.sh', 'ssh-proxy.sh', 'tunnel.sh')
