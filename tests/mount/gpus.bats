#!/usr/bin/env bats
# GPUs in `usage`. The test cluster has none, so nvidia-smi is a script that answers as its manual describes.
# shellcheck disable=SC2016
load ../harness/harness
load slurm

# A GPU's figures are in ~/gpu.NODE.INDEX, as "PERCENT, MIB". Without that file it is idle.
setup() {
  remote mkdir -p bin
  remote_write bin/nvidia-smi <<'END'
#!/bin/sh
echo "$SLURM_JOB_NAME $SLURMD_NODENAME" >>~/samples
for index in $(echo "$2" | tr , ' '); do
  figures=$(cat ~/"gpu.$SLURM_JOB_NAME.$SLURMD_NODENAME.$index" || cat ~/"gpu.$SLURM_JOB_NAME" || echo '0, 1')
  echo "$index, GPU-$SLURMD_NODENAME-$index, $figures, 143771, NVIDIA H200, SXM"
done
END
  remote chmod +x bin/nvidia-smi
  remote sh -c 'echo "PATH=~/bin:\$PATH" >>.profile'
}

sampled() { # JOB NODES: a command that ends once it has been sampled a few times on each node
  echo "until test \$(grep -c '^$1 ' ~/samples) -ge $((5 * $2)); do sleep 0.3; done 2>/dev/null"
}

@test "usage has each GPU of each node, and a job that never used one is named" {
  mount_cluster "$FAST_POLL"
  submit busy <<END
command: echo '80, 20480' >~/gpu.busy.\$SLURMD_NODENAME.\${CUDA_VISIBLE_DEVICES%%,*}; $(sampled busy 2); $(until_there go)
distributed: true
nodes: 2
gpus_per_node: 2
partition: gpu
END
  submit idle <<<"command: |"$'\n  '"$(sampled idle 1)"$'\ngpus: 1\npartition: gpu'
  remote_write gpu.unknown <<<'[N/A], [Insufficient Permissions]'
  submit unknown <<<"command: |"$'\n  '"$(sampled unknown 1)"$'\ngpus: 1\npartition: gpu'
  submit cpu <<<'command: sleep 2'
  gpus() { within jq -c '[.gpus[] | [.node, .peak_utilisation, .peak_memory]] | sort' "jobs/$1/usage.json"; }
  await_output '[["n3",0,1048576],["n3",80,21474836480],["n4",0,1048576],["n4",80,21474836480]]' gpus busy
  assert_matches "$(within cat jobs/busy/usage)" 'n4:[0-9] +(80|[4-7][0-9])% +80% +20 GiB +140 GiB +NVIDIA H200, SXM'
  refute within grep 'never used' jobs/busy/{usage,diagnosis,info}

  assert_ends jobs/idle COMPLETED
  for file in info diagnosis usage; do assert_contains "$(within cat "jobs/idle/$file")" 'held a GPU and never used it'; done
  assert_ends jobs/unknown COMPLETED
  assert_matches "$(gpus unknown)" '^\[\["n[34]",null,null\]\]$'
  refute within grep 'never used' jobs/unknown/{usage,info}
  remote touch go
  assert_ends jobs/busy COMPLETED
  assert_contains "$(fact jobs/busy '.warnings[]')" 'never used 2 of its 4 GPUs'
  assert_equal "$(within jq -r '.advice[] | select(.key == "gpus").value' jobs/busy/usage.json)" 2
  refute remote grep '^cpu' samples
  refute within grep -i gpu jobs/cpu/script
}

@test "a job from elsewhere has Slurm's figures of its GPUs, where the site records them" {
  wrap sacct <<'END'
"$REAL" "$@" | sed '/^[0-9]*\.batch|/s/|\([^|]*\)|\([^|]*\)|/|\1|gres\/gpumem=3072M,gres\/gpuutil=87,\2|/'
END
  id=$(sbatch_elsewhere -p gpu -G 1 --wrap 'sleep 1')
  mount_cluster "$FAST_POLL"
  assert_ends "by-id/$id" COMPLETED
  await within grep -Eq '^all +- +87% +3 GiB' "by-id/$id/usage"
}
