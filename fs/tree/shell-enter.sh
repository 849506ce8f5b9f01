# The first process of a job's `shell` on a compute node: it takes the job's variables, and becomes what was asked for.
# Its arguments are `user`, `sshd`, `line LINE` or `program PROGRAM WORD...`. It follows shell-variables.sh and these:
#   slurmfs_folder      the job's working directory
#   slurmfs_host        the node of the batch script; nothing if the job's variables are not wanted
#   slurmfs_srun        the start of a command that makes a step in the job
#   slurmfs_keeps       whether the job keeps its variables for shells (fs/spec/job-shells.sh)
#   slurmfs_attached    with `idle`, the start of the name of the file to touch; slurmfs_period says how often
#   slurmfs_container   whether to enter the container
# shellcheck shell=bash disable=SC2046,SC2154,SC2163
slurmfs_changed=(PATH)

slurmfs_stay_attached() (
  set -m
  while kill -0 $$; do
    touch "$slurmfs_attached.$SLURM_JOB_ID"
    sleep "$slurmfs_period"
  done </dev/null &>/dev/null &
)

# NAME: whether it tells of this session, step or node, and not of the job.
slurmfs_is_local() {
  case $1 in
    _ | PWD | OLDPWD | SHLVL | SHELL | SHELLOPTS | BASHOPTS | PS1 | ENVIRONMENT | HOSTNAME | TERM | DISPLAY | SSH_*) ;;
    SLURMD_* | SLURM_STEP* | SLURM_NODEID | SLURM_TASK_PID | SLURM_TOPOLOGY_* | SLURM_[CG]PUS_ON_NODE) ;;
    *_VISIBLE_DEVICES | GPU_DEVICE_ORDINAL | ZE_AFFINITY_MASK | SLURMFS_KEPT | SLURMFS_KEPT_FOR | SLURMFS_TASK) ;;
    *) return 1 ;;
  esac
}

# Makes this shell's variables those on standard input, if there are any. An srun here then means the whole job.
slurmfs_take_variables() {
  local slurmfs_entry slurmfs_name slurmfs_taken=' '
  IFS= read -rd '' _
  while IFS= read -rd '' slurmfs_entry; do
    slurmfs_name=${slurmfs_entry%%=*}
    if [[ $slurmfs_entry =~ ^BASH_FUNC_([[:alnum:]_-]+)(%%|\(\))=\(\) ]]; then
      eval "${BASH_REMATCH[1]} ${slurmfs_entry#*=}" && export -f "${BASH_REMATCH[1]}"
    elif [[ $slurmfs_entry =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] && ! slurmfs_is_local "$slurmfs_name"; then
      [[ $slurmfs_entry == "$slurmfs_name=${!slurmfs_name-$'\1'}" ]] || slurmfs_changed+=("$slurmfs_name")
      export "$slurmfs_entry"
      slurmfs_taken+="$slurmfs_name "
    fi
  done
  [[ $slurmfs_taken != ' ' ]] || return 0
  for slurmfs_name in $(compgen -e); do
    [[ $slurmfs_taken == *" $slurmfs_name "* || $slurmfs_name =~ ^(HOME|USER|LOGNAME|PATH|LANG|LC_.*)$ ]] ||
      slurmfs_is_local "$slurmfs_name" || unset "$slurmfs_name"
  done
}

slurmfs_job_variables() {
  local job=$SLURM_JOB_ID
  if [[ $SLURMD_NODENAME == "$slurmfs_host" ]]; then
    slurmfs_print_job_variables "$job" "$slurmfs_keeps"
  else
    unset $(compgen -e SLURM_ | grep -Ev '^SLURM_(CONF|CLUSTERS)')
    $slurmfs_srun --nodelist="$slurmfs_host" --gres=none bash --norc -pc \
      "$(declare -f $(compgen -A function slurmfs_)); slurmfs_print_job_variables \"\$@\"" shell "$job" "$slurmfs_keeps" ||
      echo "shell: the job's variables could not be read on $slurmfs_host" >&2
  fi </dev/null
}

# Prints the first process of this job on this node that sees another root folder.
slurmfs_contained() {
  local pid
  slurmfs_by_age $(slurmfs_with -l "SLURMD_NODENAME=$SLURMD_NODENAME" $(slurmfs_all_with "SLURM_JOB_ID=$SLURM_JOB_ID")) |
    while read -r _ pid _; do
      [[ /proc/$pid/root -ef / || ! -e /proc/$pid/root ]] || { echo "$pid" && break; }
    done
}

# PROGRAM WORD... Apptainer may be setuid, and then nobody can join its container, so this starts one like it.
slurmfs_enter_container() {
  local slurmfs_pid slurmfs_nsenter
  case $slurmfs_kept_container in
    '') slurmfs_pid=$(slurmfs_contained) ;;
    'pyxis ') slurmfs_pid=$(slurmfs_await 'the container to start' slurmfs_contained) ;;
    *) eval "exec $slurmfs_kept_container"' "$@"' ;;
  esac
  if [[ -z $slurmfs_pid ]]; then
    echo "shell: no container of this job runs on $SLURMD_NODENAME; leave --container out" >&2
    exit 1
  fi
  slurmfs_nsenter=$(type -P nsenter)
  slurmfs_take_variables < <(slurmfs_print_variables "$slurmfs_pid")
  exec "${slurmfs_nsenter:-nsenter}" --target "$slurmfs_pid" --user --mount --root --wd --preserve-credentials "$@"
}

# Prints a line for the user's shell that undoes what its startup files did to the folder and the job's variables.
# It holds only names, since it may be on a command line or a disk.
slurmfs_line_back() {
  local name set='export %s="$SLURMFS_SAVED_%s"; ' unset=unset
  case $SHELL in
    */fish) unset='set -e' ;;
    *csh) set='setenv %s $SLURMFS_SAVED_%s:q; ' unset=unsetenv ;;
  esac
  for name in "${!SLURMFS_SAVED_@}"; do
    # shellcheck disable=SC2059
    printf "$set$unset %s; " "${name#SLURMFS_SAVED_}" "${name#SLURMFS_SAVED_}" "$name"
  done
  echo 'cd "$SLURMFS_FOLDER"'
}

# tcsh on a terminal has no way to run a line after its startup files.
slurmfs_start_user_shell() {
  local slurmfs_name slurmfs_back slurmfs_own
  export SLURMFS_FOLDER=$slurmfs_folder
  [[ $SHELL != *csh || ! -t 0 ]] || exec "$SHELL" -l
  for slurmfs_name in ${slurmfs_host:+"${slurmfs_changed[@]}"}; do
    export "SLURMFS_SAVED_$slurmfs_name=${!slurmfs_name}"
  done
  slurmfs_back=$(slurmfs_line_back)
  [[ -t 0 ]] || exec "${SHELL:-/bin/sh}" -l < <(echo "$slurmfs_back" && exec cat)
  case $SHELL in
    */bash) exec "$SHELL" --rcfile <(echo '[ ! -r /etc/profile ] || . /etc/profile
      if [ -r ~/.bash_profile ]; then . ~/.bash_profile; elif [ -r ~/.bash_login ]; then . ~/.bash_login
      elif [ -r ~/.profile ]; then . ~/.profile; fi' && echo "$slurmfs_back") ;;
    */fish) exec "$SHELL" -l -C "$slurmfs_back" ;;
    */zsh)
      slurmfs_own=$(mktemp -d) &&
        echo 'rm -r "$ZDOTDIR"; ZDOTDIR=$SLURMFS_ZDOTDIR; [ ! -r "$ZDOTDIR/.zshenv" ] || . "$ZDOTDIR/.zshenv"
          slurmfs_back() { '"$slurmfs_back"'; precmd_functions=(${precmd_functions:#slurmfs_back}); }
          precmd_functions+=(slurmfs_back)' >"$slurmfs_own/.zshenv" &&
        export SLURMFS_ZDOTDIR=${ZDOTDIR:-$HOME} ZDOTDIR=$slurmfs_own
      ;;
  esac
  exec "${SHELL:-/bin/sh}" -l
}

[[ -z $slurmfs_attached ]] || slurmfs_stay_attached
[[ -z $slurmfs_host ]] || slurmfs_take_variables < <(slurmfs_job_variables)
slurmfs_kept_container=${SLURMFS_KEPT_CONTAINER-}
unset SLURMFS_KEPT_CONTAINER

# An image may lack bash.
slurmfs_any_shell=(/bin/sh -c '! command -v bash >/dev/null || exec bash "$@"; exec /bin/sh "$@"' shell)
case $1:${slurmfs_container:+container} in
  user:) slurmfs_start_user_shell ;;
  user:container) slurmfs_enter_container "${slurmfs_any_shell[@]}" ;;
  sshd:*) slurmfs_serve_ssh ;;
  line:) exec "$BASH" --norc -c "$2" bash ;;
  line:container) slurmfs_enter_container "${slurmfs_any_shell[@]}" -c "$2" ;;
  program:) exec -- "${@:2}" ;;
  program:container) slurmfs_enter_container "${@:2}" ;;
esac
