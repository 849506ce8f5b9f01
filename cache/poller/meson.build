sources += files('account.c', 'attempts.c', 'missing.c', 'poller.c', 'tasks.c', 'tracker.c', 'watch.c')
