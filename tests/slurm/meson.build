slurm_driver = executable('slurm-driver', 'driver.c', dependencies: core)
