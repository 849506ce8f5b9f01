# The verbs belong to the program alone; what is pure is in the library, where unit tests reach it.
sources += files('amend.c')
command_sources = files(
  'check.c',
  'daemon.c',
  'forward.c',
  'init.c',
  'login.c',
  'mountpoint.c',
  'options.c',
  'say.c',
  'start.c',
  'visit.c',
)
subdir('data')
