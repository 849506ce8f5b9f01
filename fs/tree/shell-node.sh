# Runs on the login node before a step in job $job, whose nodes are $nodes. It turns $node, which is a name, a number
# from 0 or nothing, into a name. A step inherits the job's --gpus, which no single node can meet, so it also sets
# $gpus to an option for that node's share.
# shellcheck shell=sh disable=SC2034,SC2154
asked=${node:-0} gpus=''
node=$(scontrol show hostnames "$nodes" </dev/null |
  awk -v asked="$asked" '$0 "" == asked "" || NR - 1 "" == asked "" { print; exit }')
if [ -z "$node" ]; then
  printf 'shell: the job has no node %s; give one of %s, or its number from 0\n' "$asked" "$nodes" >&2
  exit 2
fi
gpus=$(scontrol --details show job "$job" </dev/null 2>/dev/null | awk -v own="JobId=$job" -v node="$node" '
  function holds_node(list, command, name, found) {
    command = "scontrol show hostnames \047" list "\047"
    while ((command | getline name) > 0) if (name == node) found = 1
    close(command)
    return found
  }
  /^JobId=/ { inside = $1 == own }
  inside && $1 ~ /^TresPerJob=.*gpu/ { per_job = 1 }
  inside && !seen && $1 ~ /^Nodes=/ && holds_node(substr($1, 7)) {
    seen = 1
    for (rest = $0; match(rest, /gpu[^,(]*[:=][0-9]+\(/); rest = substr(rest, RSTART + RLENGTH)) {
      last = split(substr(rest, RSTART, RLENGTH - 1), part, /[:=]/)
      count += part[last]
    }
  }
  END { if (per_job) print (count ? "--gpus=" count : "--gres=none") }
')
