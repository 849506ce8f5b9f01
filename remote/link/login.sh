#!/bin/sh
# login.sh NONCE SECONDS: prints what a login shell sets up, for login_parse().
# The commands go to its input, because tcsh refuses -l with -c and a profile may end by running another shell.
# They mean the same in sh, csh and fish, and end in exec so that no logout file runs.
printf '\n\n\n%s\n' "echo slurmfs-environment; /usr/bin/env -0; exec /bin/sh -c 'echo slurmfs-limits; \
umask; ulimit -Ss; ulimit -Sn; ulimit -Sc; echo slurmfs-over'" |
  timeout -s KILL "$2" "${SHELL:-/bin/sh}" -l 2>/dev/null | LC_ALL=C sed '/^slurmfs-over$/q'
printf '%s login 0 0 0 .\n' "$1"
