executable('files-drive', 'drive.c', dependencies: core)
