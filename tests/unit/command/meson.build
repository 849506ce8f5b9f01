unit_sources = files('amend.c', 'hook.c')
