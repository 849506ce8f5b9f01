sources += files(
  'fetch.c',
  'ignore.c',
  'landing.c',
  'listing.c',
  'local.c',
  'look.c',
  'pack.c',
  'project.c',
  'registry.c',
  'rsync.c',
  'snapshot.c',
  'sync.c',
  'walk.c',
)
sources += embed.process(
  'fetch-list.sh',
  'git-state.sh',
  'listing.sh',
  'look.sh',
  'registry.sh',
  'rsync-shell.sh',
  'sync-claim.sh',
  'sync-copy.sh',
)
sources += files('excerpt.c')
sources += embed.process('excerpt.sh')
