# The verbs belong to the program alone; what is pure is in the library, where unit tests reach it.
sources += files('add_server.c')
command_sources = files(
  'check.c',
  'daemon.c',
  'forward.c',
  'init.c',
  'inspect.c',
  'login.c',
  'mountpoint.c',
  'options.c',
  'run.c',
  'run_follow.c',
  'run_spec.c',
  'say.c',
  'start.c',
)
subdir('data')
