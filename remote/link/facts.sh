#!/bin/sh
# facts.sh SECONDS CLUSTER LAST_CLUSTER: what LinkInfo tells of the cluster, each fact ended by NUL. It follows
# login-sums.sh.
printf '%s\0' "$(id -un 2>/dev/null || echo "$USER")" "$HOME" "$(command -v zstd)" "$(command -v gzip)" \
  "$PATH" "${SLURM_CONF-}" "${SLURM_CLUSTERS-}" "$(command -v sinfo)" "$(slurmfs_sums)"
set -- "$1" "${2:-${SLURM_CLUSTERS-}}" "$3"
unset SLURM_CLUSTERS
printf '%s\0' "$(timeout "$1" sinfo --version 2>/dev/null)"

# Where no cluster is named, the controller is asked nothing.
[ -n "$2$3" ] || exit 0
printf '%s\0' "$(timeout "$1" scontrol show config 2>/dev/null | sed -n 's/^ClusterName *= *//p')"
[ -n "$3" ] || said=$(timeout "$1" scontrol --clusters="$2" version 2>&1) || printf '%s\n' "${said:-no answer}" | head -n 1 | tr '\n' '\0'
