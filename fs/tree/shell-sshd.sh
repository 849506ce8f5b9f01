# `shell --sshd`: the user's own sshd inside the job, which speaks on standard input and output and opens no port.
# It comes before shell-enter.sh. The near end is ssh-proxy.sh.
# shellcheck shell=bash disable=SC2016,SC2046,SC2154,SC2163

# PID: each session starts here. sshd clears the variables, so they are read from the memory of its parent.
slurmfs_ssh_session() {
  local slurmfs_entry
  while IFS= read -rd '' slurmfs_entry; do
    if [[ $slurmfs_entry =~ ^BASH_FUNC_([[:alnum:]_-]+)(%%|\(\))=\(\) ]]; then
      eval "${BASH_REMATCH[1]} ${slurmfs_entry#*=}" && export -f "${BASH_REMATCH[1]}"
    elif [[ $slurmfs_entry =~ ^([A-Za-z][A-Za-z0-9_]*)= && ! $slurmfs_entry =~ ^(SSH_.*|TERM|DISPLAY|SHLVL|SHELLOPTS|BASHOPTS)= ]]; then
      export "$slurmfs_entry"
    fi
  done <"/proc/$1/environ"
  cd "$slurmfs_folder" || :
  [[ ${SSH_ORIGINAL_COMMAND-} ]] || slurmfs_start_user_shell
  set -- "$SSH_ORIGINAL_COMMAND"
  unset SSH_ORIGINAL_COMMAND
  # bash would read .bashrc, which may print, or undo the job's variables.
  [[ $SHELL != */bash ]] || exec "$SHELL" --norc -c "$1"
  exec "${SHELL:-/bin/sh}" -c "$1"
}

slurmfs_serve_ssh() {
  local slurmfs_sshd slurmfs_sftp slurmfs_keys slurmfs_user_key slurmfs_host_key
  if ! slurmfs_sshd=$(PATH=/usr/sbin:/sbin:$PATH type -P sshd); then
    echo "shell: $SLURMD_NODENAME has no sshd, so ssh cannot enter the job; use its shell" >&2
    exit 1
  fi
  for slurmfs_sftp in /usr/{lib,libexec}/{openssh/,ssh/,}sftp-server; do [[ ! -x $slurmfs_sftp ]] || break; done
  read -r slurmfs_user_key && read -r slurmfs_host_key && slurmfs_keys=$(mktemp -d -p /tmp) || exit
  echo "$slurmfs_user_key" >"$slurmfs_keys/user"
  (umask 077 && echo "$slurmfs_host_key" | base64 -d >"$slurmfs_keys/host")
  {
    declare -f slurmfs_ssh_session slurmfs_start_user_shell slurmfs_line_back
    declare -p slurmfs_folder slurmfs_host slurmfs_changed
    echo "slurmfs_ssh_session $$"
  } >"$slurmfs_keys/session"
  exec "$BASH" --norc -pc 'trap "rm -rf $0" EXIT; trap exit HUP TERM; "$@"' "$slurmfs_keys" "$slurmfs_sshd" -i -e -f /dev/null \
    -h "$slurmfs_keys/host" -o "AuthorizedKeysFile=$slurmfs_keys/user" -o StrictModes=no -o PasswordAuthentication=no \
    -o ChallengeResponseAuthentication=no -o LogLevel=FATAL -o PrintMotd=no -o PrintLastLog=no -o ClientAliveInterval=60 \
    -o "Subsystem=sftp $slurmfs_sftp" -o "ForceCommand=exec $BASH --norc $slurmfs_keys/session"
}
