spec_driver = executable('spec-driver', 'driver.c', dependencies: core)
