#!/bin/sh
# What LinkInfo tells of the cluster, each fact ended by NUL.
printf '%s\0' "$(id -un 2>/dev/null || echo "$USER")" "$HOME" "$(command -v zstd)" "$(command -v gzip)" \
  "$PATH" "${SLURM_CONF-}" "$(timeout "$1" sinfo --version 2>/dev/null)"
