# The body of the `shell` executables. It runs on this machine, after shell.c has defined:
#   connect OPTION LINE   runs LINE in the login shell; OPTION is ssh's -t or -T
#   prelude               sh that prepares the login node
#   launcher, folder      the srun command that enters the job, and its working directory; or nothing
#   place, refusal        where commands run, in words; why none can, or nothing
#   slurmfs, tunnel       this program, and the text of tunnel.sh
# shellcheck shell=sh disable=SC2154

usage() {
  printf '%s\n' \
    "shell                    an interactive shell on $place" \
    "shell 'LINE'             a line of bash" \
    'shell PROGRAM WORD...    a program with exactly these arguments' \
    'shell -L [LOCAL:]PORT    make PORT there reachable on this machine, until Ctrl-C'
}

fail() {
  printf 'shell: %s\n' "$2" >&2
  exit "$1"
}

quote() {
  for word; do
    printf " '"
    printf '%s' "$word" | LC_ALL=C sed "s/'/'\\\\''/g"
    printf "'"
  done
}

# The login shell may be tcsh or fish, which quote differently: it sees nothing but base64.
remote_line() {
  coded=$(printf '%s\nexec %s%s' "$prelude" "$launcher" "$1" | base64 | tr -d '\n')
  printf "exec /bin/sh -c 'eval \"\$(echo %s | base64 -d)\"'" "$coded"
}

is_port() {
  case $1 in '' | *[!0-9]* | 0?* | ??????*) return 1 ;; esac
  [ "$1" -le 65535 ]
}

forward() {
  near=${1%%:*} far=${1#*:}
  if [ $# != 1 ] || ! is_port "$near" || ! is_port "$far" || [ "$far" = 0 ]; then
    fail 2 '-L takes PORT or LOCAL:PORT, as in: shell -L 8888'
  fi
  through() {
    exec "$slurmfs" --forward -- "$near" "port $far of $place" "$@"
  }
  connect -T "$(remote_line "$(quote bash -c "$tunnel" slurmfs-tunnel "$far")")"
}

through() {
  exec "$@"
}

# Starts the user's shell in the folder $1, whatever cd its startup files hold. tcsh on a terminal has no way to
# run a command after those.
enter=$(
  cat <<'END'
export SLURMFS_FOLDER=$1
back='cd "$SLURMFS_FOLDER"'
[ -t 0 ] || exec "${SHELL:-/bin/sh}" -l < <(echo "$back" && exec cat)
case $SHELL in
  */bash) exec "$SHELL" --rcfile <(echo '[ ! -r /etc/profile ] || . /etc/profile
    if [ -r ~/.bash_profile ]; then . ~/.bash_profile; elif [ -r ~/.bash_login ]; then . ~/.bash_login
    elif [ -r ~/.profile ]; then . ~/.profile; fi' && echo "$back") ;;
  */fish) exec "$SHELL" -l -C "$back" ;;
  */zsh)
    own=$(mktemp -d) &&
      echo 'rm -r "$ZDOTDIR"; ZDOTDIR=$SLURMFS_ZDOTDIR; [ ! -r "$ZDOTDIR/.zshenv" ] || . "$ZDOTDIR/.zshenv"
        slurmfs_back() { '"$back"'; precmd_functions=(${precmd_functions:#slurmfs_back}); }
        precmd_functions+=(slurmfs_back)' >"$own/.zshenv" &&
      export SLURMFS_ZDOTDIR=${ZDOTDIR:-$HOME} ZDOTDIR=$own
    ;;
esac
exec "${SHELL:-/bin/sh}" -l
END
)

case ${1-} in -h | --help) usage && exit ;; esac
[ -z "$refusal" ] || fail 1 "$refusal"
# Staying in the mount would keep it from being unmounted.
cd / || exit

case ${1-} in
  -L) shift && forward "${@:-}" ;;
  -L*) port=${1#-L} && shift && forward "$port" "$@" ;;
  --) shift ;;
  -*) fail 2 "there is no flag $1; see shell --help" ;;
esac

case $#:${folder:+job} in
  0:) command=' "${SHELL:-/bin/sh}" -l' ;;
  0:job) command=$(quote bash --norc -c "$enter" shell "$folder") ;;
  1:) command=$(quote bash -c "$1") ;;
  1:job) command=$(quote bash -c "builtin cd$(quote "$folder") 2>/dev/null; $1") ;;
  *) command=$(quote sh -c 'exec "$@"' shell "$@") ;;
esac

# A terminal merges the streams and rewrites line ends, so there is none once any stream is redirected.
if [ -t 0 ] && [ -t 1 ] && [ -t 2 ]; then
  connect -t "$(remote_line "${launcher:+ --pty}$command")"
fi
connect -T "$(remote_line "$command")"
