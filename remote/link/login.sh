#!/bin/sh
# login.sh NONCE SECONDS: prints what a login shell sets up, for login_parse().
# The commands go to its input, because tcsh refuses -l with -c and a profile may end by running another shell.
# They mean the same in sh, csh and fish, and end in exec so that no logout file runs.
# A bash that is not interactive gives up a profile at an unset $PS1 under `set -u`, so it reads that with -u held off.
profile='' manner=''
# shellcheck disable=SC2016
case ${SHELL-} in */bash)
  manner=--noprofile
  profile='set -T; trap "set +eu" DEBUG; . /etc/profile; for _file in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [ -r "$_file" ]; then . "$_file"; break; fi; done'
  ;;
esac
printf '%s\n\n\n\n%s\n' "$profile" "echo slurmfs-environment; /usr/bin/env -0; exec /bin/sh -c 'echo slurmfs-limits; \
umask; ulimit -Ss; ulimit -Sn; ulimit -Sc; echo slurmfs-over'" |
  timeout -s KILL "$2" "${SHELL:-/bin/sh}" $manner -l 2>/dev/null | LC_ALL=C sed '/^slurmfs-over$/q'
printf '%s login 0 0 0 .\n' "$1"
