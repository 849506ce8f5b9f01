#!/usr/bin/env bats
# The quick form of the fuzz targets. `./dev soak fuzz` runs them under libFuzzer.
load ../harness/harness

@test "every parser keeps its promises on its seeds and on random changes of them" {
  cd "$HOME"
  for seeds in "$TOP"/tests/fuzz/seeds/*; do
    export FUZZ_TARGET=${seeds##*/}
    runs=1000
    [[ $FUZZ_TARGET != @(slurm|config) ]] || runs=150
    "$BUILD_DIR/tests/fuzz/fuzz" "$SEED" "$runs" "$seeds"/* ||
      fail "$FUZZ_TARGET failed with seed $SEED on:" "$(cat -v input)"
  done
}
