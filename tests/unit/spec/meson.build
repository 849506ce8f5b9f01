unit_sources = files('fixture.c', 'plans.c', 'rejections.c', 'scripts.c', 'sheets.c', 'typed.c')
