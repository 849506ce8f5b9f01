sources += files('caller_linux.c', 'dispatch.c', 'diversion.c', 'inotify_helper.c', 'inotify_scan.c', 'operations.c', 'requests.c', 'session.c', 'suspend_linux.c', 'trial.c')
