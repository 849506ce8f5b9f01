subdir('outbox')
subdir('logs')
subdir('details')
