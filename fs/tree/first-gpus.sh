# Runs on the login node before a step on the first node of job $job, which has several. A step inherits the
# job's --gpus, which no single node can meet, so this sets $gpus to an option for that node's share.
# shellcheck shell=sh disable=SC2034,SC2154
gpus=$(scontrol --details show job "$job" </dev/null 2>/dev/null | awk -v own="JobId=$job" '
  /^JobId=/ { inside = $1 == own }
  inside && $1 ~ /^TresPerJob=.*gpu/ { per_job = 1 }
  inside && $1 ~ /^Nodes=/ && !seen++ {
    for (rest = $0; match(rest, /gpu[^,(]*[:=][0-9]+\(/); rest = substr(rest, RSTART + RLENGTH)) {
      last = split(substr(rest, RSTART, RLENGTH - 1), part, /[:=]/)
      count += part[last]
    }
  }
  END { if (per_job) print (count ? "--gpus=" count : "--gres=none") }
')
