#!/bin/bash
# FILE [ARGUMENT]...: becomes an existing script, as the kernel would start it; but this also works where the staging
# directory is mounted noexec, and for a script without a #! line.
slurmfs_exec() {
  local slurmfs_line slurmfs_interpreter slurmfs_option
  IFS= read -r slurmfs_line <"$1" || true
  [[ $slurmfs_line == '#!'* ]] || slurmfs_line="#!$BASH"
  IFS=$' \t' read -r slurmfs_interpreter slurmfs_option <<<"${slurmfs_line:2}"
  exec "$slurmfs_interpreter" ${slurmfs_option:+"$slurmfs_option"} "$@"
}
