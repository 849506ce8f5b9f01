sources += files(
  'child.c',
  'connection.c',
  'failure.c',
  'frame.c',
  'keys.c',
  'link.c',
  'login.c',
  'master.c',
  'pipeline.c',
  'request.c',
  'session.c',
  'shell.c',
  'ssh2.c',
  'target.c',
  'trust.c',
  'wire.c',
)
sources += embed.process('facts.sh', 'login.sh', 'serve.sh')
