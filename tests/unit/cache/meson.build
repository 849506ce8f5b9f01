unit_sources = files()
