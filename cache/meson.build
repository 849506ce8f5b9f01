foreach folder : ['outbox', 'poller', 'details', 'logs', 'jobs', 'journal']
  subdir(folder)
endforeach
sources += files('cache.c', 'context.c', 'events.c', 'history.c', 'question.c')
