unit_sources = files('frame.c', 'lane.c', 'login.c')
