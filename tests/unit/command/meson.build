unit_sources = files('add_server.c', 'hook.c')
