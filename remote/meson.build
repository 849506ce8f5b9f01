subdir('base')
subdir('link')
subdir('slurm')
subdir('files')
