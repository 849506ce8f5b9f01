#!/bin/bash
# What a piece's batch script sources first, after a line that sets slurmfs_piece. From here on the array's variables
# speak of the whole array, and only SLURMFS_SLOT of the piece. The wrapper runs the script again, with --program.
# shellcheck disable=SC2154
[[ ${1-} == --program ]] || export SLURMFS_SLOT=$SLURM_ARRAY_TASK_ID
read -ra slurmfs_tasks <<<"$(sed -n "$((SLURMFS_SLOT + 1)){p;q}" "$SLURMFS_JOB_DIR/.slurmfs/$slurmfs_piece/slots")"
export SLURM_ARRAY_TASK_ID=${slurmfs_tasks[0]:?}
