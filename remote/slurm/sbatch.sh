# shellcheck shell=sh disable=SC2034,SC2154
# What claim.sh knows of sbatch: which jobs it must not be given, and what its answer means. It comes before
# claim.sh in one script, and shares its variables.

# NAMES LETTER: prints each value that the job's #SBATCH lines give an option. NAMES is a pattern of its long names.
script_values() {
  LC_ALL=C awk -v long="^--($1)(=|\$)" -v short="^-$2" '
    !/^[ \t]*(#|$)/ { exit }
    sub(/^#(SBATCH|SLURM)/, "") {
      while (match($0, /^[ \t]*("[^"]*"|\047[^\047]*\047|\\.|[^ \t"\047#\\])+/)) {
        word = substr($0, 1, RLENGTH)
        $0 = substr($0, RLENGTH + 1)
        gsub(/^[ \t]+|["\047]/, "", word)
        if (!follows && !sub(long, "", word) && !sub(short, "", word)) continue
        follows = word == ""
        if (!follows) print word
      }
    }' "$private/job.sh"
}

# Sets `needs_checks` if the #SBATCH lines may name a cluster or an array. It starts no process, and spares most jobs
# the six that script_values costs.
scan_header() {
  needs_checks=''
  while IFS=' 	' read -r line || [ -n "$line" ]; do
    case $line in
      '#S'*[\"\'\\]* | '#S'*--cl* | '#S'*--ar* | '#S'*[!a-z0-9-]-[Ma]*) needs_checks=yes ;;
      '' | '#'*) ;;
      *) break ;;
    esac
  done <"$private/job.sh"
}

# NAME: a value of the controller's configuration, or nothing.
setting() {
  timeout 30 scontrol show config 2>/dev/null | sed -n "s/^$1 *= *//p"
}

mounted_cluster() {
  if [ -n "${SLURM_CLUSTERS-}" ]; then echo "$SLURM_CLUSTERS"; else setting ClusterName; fi
}

# CLUSTER
how_to_mount() {
  case $1 in all | *,*) set -- NAME ;; esac
  echo "to run it there, mount that cluster with \`-o cluster=$1\`, or with \`cluster: $1\` under a server in ~/.cluster.yaml"
}

check_cluster() {
  [ -n "$needs_checks" ] || return 0
  for wanted in $(script_values 'clusters?' M | tr '[:upper:]' '[:lower:]'); do
    mounted=$(mounted_cluster)
    [ -n "$mounted" ] || give_up void "Slurm does not say whether this is the cluster $wanted, which the script asks for"
    [ "$wanted" = "$mounted" ] ||
      give_up refused "the script asks for --clusters=$wanted, and this mount follows only the cluster $mounted; \
remove that option, or, $(how_to_mount "$wanted")"
  done
}

# OPTION...: Slurm answers an array that can never fit as it answers a queue that is full for now.
check_array_size() {
  array=''
  # shellcheck disable=SC2086
  for word in "$@" $options; do
    case $word in --array=*) array=${word#*=} ;; esac
  done
  [ -n "$array" ] || [ -z "$needs_checks" ] || array=$(script_values 'ar|arr|arra|array' a | tail -n 1)
  [ -n "$array" ] || return 0
  tasks=$(echo "${array%%\%*}" | tr , '\n' |
    awk -F '[-:]' '{ count += NF < 2 ? 1 : int(($2 - $1) / ($3 > 0 ? $3 : 1)) + 1 } END { printf "%.0f", count }')
  # No site's limit is this low, so a small array costs no call.
  [ "$tasks" -ge 100 ] || return 0
  most=$(setting MaxJobCount)
  [ -z "$most" ] || [ "$tasks" -lt "$most" ] ||
    give_up refused "an array of $tasks tasks can never fit. $(array_limits)"
}

# cache/outbox/room.c reads these words.
array_limits() {
  timeout 30 scontrol show config 2>/dev/null | awk '
    $1 == "MaxArraySize" { size = $3 }
    $1 == "MaxJobCount" { all = $3 }
    $1 == "SchedulerParameters" && sub(/.*max_array_tasks=/, "") { tasks = $0 + 0 }
    END {
      if (all) printf "An array may have %d tasks, numbered below the MaxArraySize of %d, and the whole cluster holds fewer " \
        "jobs than its MaxJobCount of %d.", tasks && tasks < size ? tasks : size, size, all
    }'
}

# Leaves out of `message` what a site's job_submit or cli_filter rule said, which may read like a network failure.
# Slurm's own lines name the function that failed.
slurms_own_words() {
  case $message in
    *'submission failed: '* | *'allocation failure: '* | *'cli_filter plugin terminated'*)
      printf '%s\n' "$message" | grep -E 'submission failed: |allocation failure: |Munge |error: (slurm)?_[a-z_]+[:(]'
      ;;
    *) printf '%s\n' "$message" ;;
  esac
}

# A site's wrapper or cli_filter rule can send the job to another cluster, where its id means nothing to the mount.
check_destination() {
  mounted=$(mounted_cluster)
  [ "$destination" != "$mounted" ] || return 0
  verdict=unsure
  [ -n "$mounted" ] || return 0
  if said=$(scancel --clusters="$destination" "$id" 2>&1) && [ -z "$said" ]; then
    verdict=refused said='so it was cancelled at once'
  else
    said="and cancelling it failed ($said)"
  fi
  message="sbatch sent the job to the cluster $destination as $id, which this mount does not follow, $said; \
$(how_to_mount "$destination")"
}

# Sets `verdict` and `message` from `status` and `out`, which has both of sbatch's streams.
judge() {
  id='' destination='' message='' doubt=''
  for line in $out; do
    number=${line#Submitted batch job }
    if [ "$number" = "$line" ]; then number=${line%%;*}; else number=${number%% *}; fi
    case $number in
      '' | 0* | *[!0-9]*) message=${message:+$message$newline}$line ;;
      *)
        # A site's wrapper has printed a number of its own, so only Slurm's records can tell which is the job.
        [ "${id:-$number}" = "$number" ] || doubt=yes
        id=$number
        case $line in *';'?* | *' on cluster '?*) destination=${line##*[; ]} ;; esac
        ;;
    esac
  done
  words=$message
  [ "$status" = 0 ] || words=$(slurms_own_words)
  case ${id:+id }${doubt:+or another }$status:$words in
    'id 0:'*)
      verdict="accepted $id"
      [ -z "$destination" ] || check_destination
      ;;
    0:*' to start at '*) verdict=refused message="the script asks sbatch for --test-only$newline$message" ;;
    id* | 0:* | 124:* | 1[3-9]?:* | 129:*) verdict=unsure ;;
    # sbatch asks slurmdbd where a named cluster is, before it sends anything.
    *'roblem talking to'*'database'* | *"can't be reached now"*) verdict=void ;;
    *'timed out'* | *'Zero Bytes'* | *'send failure'* | *'receive failure'* | *'shutdown failure'* | \
      *'Connection reset'* | *'Broken pipe'* | *'Transport endpoint'* | *'nexpected m'* | *'Header lengths'* | \
      *'Insane message'* | *'unpack'*) verdict=unsure ;;
    *'connect failure'* | *'connection failure'* | *'Connection refused'* | *'standby mode'* | \
      *'configuration source'* | *'Munge encode failed'* | *'failed: Resource temporarily'* | \
      *'MaxJobCount limit'* | *'Rate limit exceeded'*) verdict=void ;;
    *'authentication error'* | *'Unable to contact'*) verdict=unsure ;;
    *) if [ -n "$message" ]; then verdict=refused; else verdict=unsure; fi ;;
  esac
  case $verdict:$message in
    refused:*'nvalid job array specification'*) message=$message$newline$(array_limits) ;;
  esac
}
