subdir('unit')

# These folders build the small programs that their bats files drive.
foreach folder : ['bench', 'files', 'fuzz', 'link', 'mount', 'slurm', 'spec']
  if import('fs').exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
