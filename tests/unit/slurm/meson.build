unit_sources = files('log_path.c', 'ranges.c', 'record.c', 'rows.c', 'staged.c')
