# `./dev soak` makes a build with libFuzzer. Every other build drives the same targets with mutate.c.
guided = get_option('c_args').contains('-fsanitize=fuzzer-no-link')
executable(
  'fuzz',
  files('frame.c', 'fuzz.c', 'ranges.c', 'slurm.c', 'status.c', 'yaml.c'),
  guided ? [] : files('mutate.c'),
  link_args: guided ? ['-fsanitize=fuzzer'] : [],
  dependencies: core,
)
