sources += files('clock.c', 'descriptors.c', 'fields.c', 'gzip.c', 'readahead.c', 'tar.c', 'text.c', 'words.c', 'work.c')
sources += vcs_tag(command: [meson.current_source_dir() / 'commit'], fallback: 'commit unknown', input: 'version.c.in', output: 'version.c')
