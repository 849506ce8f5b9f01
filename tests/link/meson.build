executable('link-drive', 'drive.c', dependencies: core)
