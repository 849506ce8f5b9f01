shared_module('machine', 'machine.c', name_prefix: '', override_options: ['b_sanitize=none'])
shared_module('slow-open', 'slow-open.c', name_prefix: '', override_options: ['b_sanitize=none'])
