#!/bin/sh
# What `prepare` calls on the login node. The first argument is always the place in the spec.

refuse() {
  printf '%s: %s\n' "$1" "$2" >&2
  exit 1
}

dry_run() { [ -n "${SLURMFS_DRY_RUN-}" ]; }

# PLACE TEST WHAT PATH
require() {
  test "$2" "$4" && return
  [ ! -e "$4" ] || refuse "$1" "$3 $4 is the wrong kind of file; correct the path"
  case $4 in *\$*) refuse "$1" "$3 $4 does not exist on the cluster; write it without variables" ;; esac
  refuse "$1" "$3 $4 does not exist on the cluster; create it or correct the path"
}

# PLACE FOLDER
log_folder() {
  case $2/ in
  "$HOME"/* | "${PWD%/*}"/*) ;;
  /tmp/* | /var/tmp/* | /dev/shm/* | /local/* | /localscratch/* | /scratch[-/]local/*)
    printf 'warning %s\n' "the log goes to $2, which is usually local to each node, so it may not show here"
    dry_run || mkdir -p -- "$2" 2>/dev/null
    return 0
    ;;
  esac
  [ -d "$2" ] || dry_run || mkdir -p -- "$2" 2>/dev/null ||
    refuse "$1" "the log folder $2 cannot be made; choose another path"
  [ -w "$2" ] || [ "$2" = /dev ] || [ ! -d "$2" ] ||
    refuse "$1" "the log folder $2 is not writable; choose another path"
}

# PLACE OPTION: as under sbatch, the login's variable outranks a script's own line and the default.
prefer_login_log() {
  if [ "$2" = output ]; then value=${SBATCH_OUTPUT-}; else value=${SBATCH_ERROR-}; fi
  [ -z "$value" ] || printf 'arg --%s=%s\n' "$2" "$value"
}

# PLACE COPY: Slurm knows only the batch script that was made of it, so a script cannot find its own folder that way.
warn_of_own_path() {
  grep -Eq '^[^#]*(scontrol|squeue)' "$2" && grep -Eq '^[^#]*(Command=|(scontrol|squeue).*(Command|[ "'\'']%o))' "$2" || return 0
  printf 'warning %s\n' "the script asks Slurm for its own path (Command=), and gets that of a copy in the staging \
folder; use \$PWD, or give it the folder in \`env\` or \`args\`"
}

# PLACE PATH: a later save of the same spec runs again only if this has changed.
note_script_sum() {
  [ ! -r "$2" ] || cksum <"$2" >.slurmfs/script.sum
}

# PLACE: a job's copy of its project stays empty until something needs it.
show_copy() {
  dry_run || /bin/sh .slurmfs/copy.sh show "$PWD" || exit
}
