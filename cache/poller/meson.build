sources += files('account.c', 'missing.c', 'poller.c', 'tasks.c', 'tracker.c', 'watch.c')
