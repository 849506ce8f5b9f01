sources += files('catch_up.c', 'marks_watch.c', 'missing.c', 'poller.c', 'sacct.c', 'tracker.c', 'tracking.c')
