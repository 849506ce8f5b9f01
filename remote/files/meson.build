sources += files('listing.c', 'look.c', 'pack.c')
sources += embed.process('listing.sh', 'look.sh')
