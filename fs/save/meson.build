sources += files('await.c', 'compile.c', 'copy_detect.c', 'recent.c', 'save.c', 'user_files.c', 'writing.c')
