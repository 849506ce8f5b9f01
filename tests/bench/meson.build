executable('fill-journal', 'fill-journal.c', dependencies: core)
