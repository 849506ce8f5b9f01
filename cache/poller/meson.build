sources += files('catch_up.c', 'marks_watch.c', 'missing.c', 'poller.c', 'sacct.c', 'slots.c', 'tracker.c', 'tracking.c')
sources += embed.process('slot-marks.sh')
