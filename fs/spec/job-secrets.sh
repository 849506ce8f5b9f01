#!/bin/bash
# `secrets`: read by the program, and removed by the wrapper (job-wrapper.sh) when a single job has ended.
# shellcheck disable=SC1091,SC2154

slurmfs_load_secrets() {
  if [[ ! -r $SLURMFS_JOB_DIR/.slurmfs/secrets ]]; then
    echo "slurmfs: this job's secrets were removed when it ended; resubmit it instead of requeueing it" >&2
    exit 1
  fi
  { . "$SLURMFS_JOB_DIR/.slurmfs/secrets"; } 2>/dev/null
}

# A program that has requeued its own job exits too, but then the job is no longer running.
slurmfs_on_end() {
  if [[ -z $SLURM_ARRAY_TASK_ID && $(squeue -ah -j "$job" -o %T) == RUNNING* ]]; then
    rm -f "$SLURMFS_JOB_DIR/.slurmfs/secrets"
  fi
}
