# These define functions that the product has too, and the linker then leaves the product's out.
mounted_sources = files('lib/clock.c', 'lib/link.c', 'lib/slurm.c', 'lib/mounted.c', 'lib/random.c')

# One program for each folder, so that a part's tests can be built and run alone.
foreach part : ['base', 'link', 'slurm', 'files', 'cache', 'outbox', 'poller', 'logs', 'config', 'spec', 'views', 'save', 'command']
  unit_sources = []
  subdir(part)
  if unit_sources.length() > 0
    test(
      part,
      executable(
        'test-' + part,
        unit_sources,
        c_args: ['-DTESTS_DIR="@0@"'.format(meson.project_source_root() / 'tests'), '-Wno-missing-prototypes'],
        dependencies: [core, criterion],
      ),
      timeout: 300,
    )
  endif
endforeach
