sources += files('echo.c', 'node.c', 'operations.c', 'process.c', 'requests.c', 'session.c', 'watches.c')
