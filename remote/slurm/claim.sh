# shellcheck shell=sh
# The cluster's side of a submission: see docs/contributing/slurm.md. It runs under `timeout -s ALRM`, which leads its
# process group. Arguments: VERB STAGE LIMIT TOKEN WANTS_SCRIPT PIECE DIRECTORY DEPENDENCY [OPTION]...
#
# VERB is submit, follow, test, look, withdraw or adopt (with the job's id as TOKEN). The answer is lines of
# `say TEXT` and `warning TEXT`, then a verdict that ends in " .", then the script if that is wanted.
#
# Turn N belongs to whoever creates turn.N, and only they unpack and prepare. It ends with claim.N, which is
# never replaced: a file if sbatch may start, to which the receipt is appended, or else a symlink to a
# verdict. Turn N+1 starts only after the verdict "void".
slurmfs_login=$(export -p)
verb=$1 stage=$2 limit=$3 token=$4 wants_script=$5 piece=$6 directory=$7 dependency=$8
shift 8
private=$stage/.slurmfs
claims=$private${piece:+/$piece/.slurmfs} turn=1 late='' warnings='' message=''
newline='
'
IFS=$newline
set -f
trap 'late=yes' ALRM
read -r host </proc/sys/kernel/hostname

tell() { # WORD TEXT
  # shellcheck disable=SC2086
  [ -z "$2" ] || printf "$1 %s\n" $2
}

# Unless they came with another piece, which needs them.
remove_secrets() {
  owner=''
  [ ! -e "$private/offer" ] || read -r owner <"$private/offer"
  [ "$owner" != "$piece" ] || rm -f "$private/secrets"
}

answer() { # VERDICT [MESSAGE]
  case $1 in refused | withdrawn) remove_secrets ;; esac
  tell say "${2-}"
  echo "$1 ."
  [ -z "$wants_script" ] || cat "$private/job.sh"
  exit 0
}

# Exclusive creation is atomic on NFS and Lustre too, and costs no process.
create() {
  set -C
  true >"$1"
  set -- $?
  set +C
  return "$1"
}

# Sets `status`, `out` and `err` without a file, which a full disk would lose.
capture() {
  all=$({
    out=$("$@")
    printf '%s' "$token $? $out"
  } 2>&1)
  case $all in
    *"$token "*)
      err=${all%%"$token "*} out=${all#*"$token "}
      status=${out%% *} out=${out#* }
      ;;
    *) err=$all out='' status=137 ;;
  esac
}

age() {
  born=$(stat -c %Y "$1") && echo $(($(date +%s) - born))
}

# Only a lasting cause is a verdict: after a passing one, a file that seems missing may well be there.
blocked() { # WORDS
  case $1 in
    *'No space'* | *[Qq]uota* | *'Permission denied'* | *'not permitted'* | *Read-only* | *'Not a directory'* | \
      *'File exists'* | *'too long'*) answer blocked "cannot write to $stage on the cluster: $1" ;;
    *) answer later "cannot write to $stage on the cluster: $1" ;;
  esac
}

is_claimed() {
  [ -L "$claim" ] || [ -e "$claim" ]
}

# For a turn or claim that could not be created: if somebody else was first, all is well.
check_failure() { # FILE
  [ -L "$1" ] || [ -e "$1" ] || blocked "$(LC_ALL=C touch "$claims/probe" 2>&1)"
}

close_turn() { # VERDICT
  err=$(LC_ALL=C ln -s "$1" "$claim" 2>&1) || is_claimed || blocked "$err"
}

# Whether a process of this turn may still run. From another login node, only the time limit tells.
is_working() {
  since=$(age "$claims/turn.$turn") || return 0
  [ "$since" -lt $((limit + 60)) ] || return 1
  if ! IFS=' ' read -r owner group <"$claims/turn.$turn"; then
    [ "$since" -lt 10 ]
  elif [ "$owner" = "$host" ]; then
    kill -s 0 -- "-$group" && (
      set +f
      cat /proc/[0-9]*/stat | grep -q ") [^Z] [0-9]* $group "
    )
  fi
}

# Reads the claim into `verdict` (empty if it holds none) and `notes`.
read_claim() {
  verdict='' notes=''
  if [ -L "$claim" ]; then
    verdict=$(readlink "$claim")
    [ "$verdict" != refused ] || notes=$(cat "$claims/said.$turn")$newline
    return
  fi
  while read -r line; do
    case $line in
      'say '* | 'warning '*) notes=$notes$line$newline ;;
      *' .') [ "${verdict%% *}" = accepted ] || verdict=${line% .} ;;
    esac
  done <"$claim"
}

# Answers for a claimed turn, unless it is void.
report() {
  working=''
  read_claim
  if [ -z "$verdict" ]; then
    # In this order, so that a receipt written just before the end is seen.
    if is_working; then working=yes; fi
    read_claim
  fi
  [ "$verdict" != void ] || return 0
  printf %s "$notes"
  case $verdict in '' | unsure) ;; *) answer "$verdict" ;; esac

  if [ "$verb" = adopt ]; then
    printf '\naccepted %s .\n' "$token" >>"$claim"
    answer "accepted $token"
  fi
  since=$(age "$claims/turn.$turn") || since=0
  [ -z "$working" ] || answer "running $(date +%s) $since 0" 'sbatch has not ended yet'
  create "$claims/over.$turn"
  answer "unsure $(date +%s) $since $(age "$claims/over.$turn" || echo $((since - limit)))"
}

# Ends this process's own turn short of sbatch.
give_up() { # VERDICT MESSAGE
  if [ -n "$late" ]; then
    set -- refused "preparing the job on the cluster took over $((limit / 60)) minutes; do that work in the job"
  fi
  tell warning "$warnings"
  if [ "$verb" = test ]; then
    # A dry run leaves the folder open, and touches nothing once it has.
    remove_secrets
    tell say "$2"
    echo "$1 ."
    [ -z "$wants_script" ] || cat "$private/job.sh"
    ln -s void "$claim"
    exit 0
  fi
  if [ "$1" = refused ]; then
    remove_secrets
    tell say "$2" >"$claims/said.$turn"
  fi
  ln -s "$1" "$claim" || ! is_claimed || lose_turn
  answer "$@"
}

lose_turn() {
  report
  answer later 'another attempt took over'
}

unpack() {
  # The last member starts with this request's token, so a stream that was cut between members shows.
  # tar -p would clear the setgid bit that folders inherit, and with it the group whose quota counts.
  err=$(umask 0 && LC_ALL=C TAR_OPTIONS='' tar -xf - --no-same-owner --no-same-permissions -C "$stage" 2>&1)
  status=$?
  if [ "$status" = 0 ] && IFS=' ' read -r _ stamp prepares <"$private/prepare" && [ "$stamp" = "$token" ]; then
    return
  fi
  case $status:$err in
    *'No space'* | *[Qq]uota*)
      give_up refused "no room for the job's files in $stage; free some space there and save again$newline$err"
      ;;
    0:* | 1[2-9]?:* | *'Unexpected EOF'* | *'not look like a tar'* | *'Input/output'* | *'Stale file'*)
      give_up void "the job's files did not arrive whole"
      ;;
    *) give_up refused "cannot put the job's files in $stage$newline$err" ;;
  esac
}

prepare() {
  cd "$stage" || give_up void "cannot enter $stage"
  options=''
  [ "$prepares" = yes ] || return 0
  dry_run=''
  [ "$verb" != test ] || dry_run=1
  capture run_prepare
  if [ "$status" -gt 128 ] && [ -z "$err" ]; then
    give_up void 'preparing the job on the cluster was interrupted'
  elif [ "$status" != 0 ]; then
    give_up refused "${err:-preparing the job on the cluster failed with status $status}"
  fi
  for line in $out; do
    case $line in
      'arg '*) options=$options${line#arg }$newline ;;
      'warning '*) warnings=$warnings${line#warning }$newline ;;
      'after '*)
        case ${dependency:+$dependency,$line} in
          *\?*) give_up refused "a dependency with ? (any of) cannot be combined with ${line#after }, which \
this job also needs; use commas in it, or submit once that job has ended" ;;
        esac
        dependency=${dependency:+$dependency,}${line#after }
        ;;
    esac
  done
}

run_prepare() {
  if [ -n "$dry_run" ]; then export SLURMFS_DRY_RUN=1; else unset SLURMFS_DRY_RUN; fi
  exec /bin/sh "$private/prepare" 6>&-
}

# What is added belongs to the first component of a heterogeneous job.
run_sbatch() {
  options=$options${dependency:+--dependency=$dependency$newline}
  for word; do
    shift
    if [ "$word" = : ]; then
      # shellcheck disable=SC2086
      set -- "$@" $options --parsable $test_only
      options=''
    fi
    set -- "$@" "$word"
  done
  # shellcheck disable=SC2086
  set -- "$@" $options --parsable $test_only "$claims/job.sh"

  # Slurm stores sbatch's environment, which holds the secrets too where the mount runs on the login node.
  slurmfs_hash='' slurmfs_secrets=''
  [ ! -r "$private/secrets" ] || IFS=' ' read -r slurmfs_hash slurmfs_secrets <"$private/secrets"

  # The login may export a name that this script uses too, and the job must get the login's value.
  slurmfs_folder=$PWD
  command eval "$slurmfs_login" 2>/dev/null
  PWD=$slurmfs_folder
  # SBATCH_WAIT would keep sbatch from returning. The job must not inherit SLURM_CLUSTERS, with which its own
  # commands would need slurmdbd to find the cluster that they run on.
  [ -z "${SLURM_CLUSTERS-}" ] || export SBATCH_CLUSTERS="$SLURM_CLUSTERS"
  unset SBATCH_WAIT SLURM_CLUSTERS
  [ "$slurmfs_hash" != '#' ] || eval "unset $slurmfs_secrets"
  # The login may have wrapped sbatch in an exported function, which only a bash without -p defines.
  [ -z "${BASH_VERSION-}" ] || exec bash --norc -c 'sbatch "$@"' sbatch "$@"
  exec sbatch "$@"
}

# From here on the next submission may be unpacked, and may start its own sbatch if this one is slow.
# The mount keeps `singleton` jobs in order, but it has not seen a script that `prepare` wrote.
call_sbatch() {
  # shellcheck disable=SC2154
  if [ -z "$wants_script" ] || ! grep -q singleton "$private/job.sh"; then echo "$link_go_on" >&6; fi
  exec 6>&-
  # Not `capture`, whose second process would wait beside every slow sbatch.
  out=$(run_sbatch "$@" 2>&1)
  status=$?
  judge
}

take_turn() {
  echo "$host $PPID" >>"$claims/turn.$turn"
  unpack
  exec </dev/null
  prepare
  cd "${directory:-.}" || give_up refused "cannot enter $directory on the cluster; check that it exists"
  scan_header
  check_cluster
  check_array_size "$@"
  [ -z "$late" ] || give_up refused ''
  # shellcheck disable=SC2154
  eval "$link_await_turn"

  test_only=''
  if [ "$verb" = test ]; then
    test_only=--test-only
    call_sbatch "$@"
    [ "$status" != 0 ] || give_up 'accepted 0' "$message"
    [ "$verdict" = refused ] || verdict=void
    give_up "$verdict" "$message"
  fi

  if ! create "$claim"; then
    check_failure "$claim"
    lose_turn
  fi
  [ -z "$warnings" ] || tell warning "$warnings" >>"$claim"
  call_sbatch "$@"
  [ "$verdict" != refused ] || remove_secrets
  {
    echo
    tell say "$message"
    echo "$verdict ."
  } >>"$claim"
  tell warning "$warnings"
  [ "$verdict" != unsure ] || verdict="unsure $(date +%s) $(age "$claims/turn.$turn") 0"
  answer "$verdict" "$message"
}

# `follow` is `submit` while sync-store.sh still runs. Unless that succeeds within about half a second, it does nothing.
polls=0 pause=0.02
while [ "$verb" = follow ] && [ ! -e "$private/stored" ]; do
  [ $((polls += 1)) -le 100 ] || answer early
  sleep "$pause"
  pause=0.003
done

case $verb in
  look | adopt) ;;
  *) [ -d "$claims" ] || err=$(
    umask 077
    LC_ALL=C mkdir -p "$claims" 2>&1
  ) || blocked "$err" ;;
esac

while :; do
  claim=$claims/claim.$turn
  if is_claimed; then
    report
    turn=$((turn + 1))
  elif [ "$verb" = withdraw ]; then
    close_turn withdrawn
  elif [ -e "$claims/turn.$turn" ]; then
    if ! is_working; then
      close_turn void
    elif ! is_claimed; then
      answer later 'an earlier attempt is still preparing the job'
    fi
  elif [ "$verb" = look ] || [ "$verb" = adopt ]; then
    answer "open $turn"
  elif create "$claims/turn.$turn"; then
    take_turn "$@"
  else
    check_failure "$claims/turn.$turn"
  fi
done
