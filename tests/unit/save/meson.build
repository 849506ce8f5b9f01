unit_sources = mounted_sources + files('caller.c', 'fixture.c', 'machine.c', 'random.c', 'replay.c')
