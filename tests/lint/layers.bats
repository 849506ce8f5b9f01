#!/usr/bin/env bats
# The check of the order of modules, on a small tree of its own.
load ../harness/harness

put() { # FILE LINE...
  mkdir -p "$(dirname "$1")"
  printf '%s\n' "${@:2}" >"$1"
}

@test "the check of modules finds a use that goes up or sideways, a circle, and an unknown folder" {
  cd "$HOME"
  layers=$TOP/tools/lib/layers
  mkdir cache remote
  put fs/tree/a.c '#include "fs/node/low.h"' 'void a_run(void)' '{' '    b_run();' '}'
  put fs/tree/b.c 'void b_run(void)' '{' '    /* a_run() calls this.' '     * a_run() */' '    x->a_run("a_run");' '}'
  put fs/node/low.c 'const Type low_type = {0};'
  "$layers"

  put fs/node/up.h '#include "fs/tree/a.h"'
  run -1 "$layers"
  assert_equal "$output" 'fs/node/up uses fs/tree/a (#include), which does not lie below it'
  rm fs/node/up.h

  put fs/kernel/k.c 'int k_run(void);' 'int k_run(void)' '{' '}'
  put fs/save/s.c 'static int (*const run)(void) = k_run;'
  run -1 "$layers"
  assert_equal "$output" 'fs/save/s uses fs/kernel/k (k_run), which does not lie below it'
  rm fs/save/s.c

  put fs/new/n.c '#include "fs/node/low.h"'
  run -1 "$layers"
  assert_contains "$output" 'has no line'
  rm fs/new/n.c

  put fs/tree/b.c '#include "fs/tree/shared.h"' 'void b_run(void)' '{' '    a_run();' '}'
  run -1 "$layers"
  assert_matches "$output" 'in a circle:.*fs/tree/[ab].*fs/tree/[ab]'
}
