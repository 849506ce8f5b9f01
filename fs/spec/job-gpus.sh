#!/bin/sh
# Samples the job's GPUs on this node, for cache/details/gpus.c. It also runs in containers, which may have no bash.
# The file has a line for each GPU, in which -1 stands for a figure that nvidia-smi has never given:
#
#   INDEX,UUID,SAMPLES,SECONDS,SUM OF PERCENT TIMES SECONDS,HIGHEST PERCENT,HIGHEST MIB,MIB IN ALL,NAME
#
# shellcheck disable=SC2086,SC2154

slurmfs_take_sample() {
  timeout 20 nvidia-smi -i "$CUDA_VISIBLE_DEVICES" --format=csv,noheader,nounits \
    --query-gpu=index,uuid,utilization.gpu,memory.used,memory.total,name >"$file~" || return
  text=''
  while IFS=, read -r index uuid percent used total name; do
    percent=${percent# } used=${used# } total=${total# }
    case $index in '' | *[!0-9]*) continue ;; esac
    case $percent in '' | *[!0-9]*) percent=-1 ;; esac
    case $used in '' | *[!0-9]*) used=-1 ;; esac
    case $total in '' | *[!0-9]*) total=-1 ;; esac
    eval "set -- \${sums$index:-0 0 0 -1 -1}"
    [ "$percent" -lt 0 ] || set -- $(($1 + 1)) $(($2 + pause)) $(($3 + percent * pause)) "$4" "$5"
    set -- "$1" "$2" "$3" $((percent > $4 ? percent : $4)) $((used > $5 ? used : $5))
    eval "sums$index=\$*"
    text="$text$index,${uuid# },$1,$2,$3,$4,$5,$total,${name# }
"
  done <"$file~"
  printf %s "$text" >"$file~" && mv -f "$file~" "$file"
}

# NAME: tells this sampler from the others on the node. It ends with the shell that starts it.
slurmfs_sample_gpus() (
  set +eu
  [ -n "$CUDA_VISIBLE_DEVICES" ] && command -v nvidia-smi && mkdir -p "$SLURMFS_JOB_DIR/.slurmfs/gpus" || exit 0
  file=$SLURMFS_JOB_DIR/.slurmfs/gpus/$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}.$1.$SLURMD_NODENAME pause=1
  # nvidia-smi has no figures for a part of a GPU, and those of the whole would be other jobs' too.
  case $CUDA_VISIBLE_DEVICES in *MIG-*) echo mig >"$file" && exit ;; esac
  trap '' HUP INT QUIT USR1 USR2 ALRM XCPU
  while sleep "$pause" && kill -s 0 $$; do
    slurmfs_take_sample
    taken=$((taken + 1))
    pause=$((taken < 4 ? 1 : taken < 15 ? taken : 15))
  done &
) </dev/null >/dev/null 2>&1
