# shellcheck shell=sh disable=SC2154
# The end of an offer's `prepare`. It follows lines that set `piece`, `slots` (0 for a whole job) and `pack`, and
# that leave what the plan's own `prepare` printed in .slurmfs/prepared.
folder=.slurmfs/$piece
if [ "$slots" = 0 ]; then
  exec cp .slurmfs/job.sh "$folder/.slurmfs/job.sh"
fi

if [ "$pack" = 0 ] && grep -E '^#SBATCH.*%[0-9]*a' .slurmfs/job.sh | grep -qv '%[0-9]*[AjJ]'; then
  echo "this array must go to Slurm in pieces, which each number their tasks from 0, so their logs would overwrite \
each other; add %A to the logs' names" >&2
  exit 1
fi
# NFS would remember that a file was missing, for a while after a compute node has made it.
while [ "$pack" != 0 ] && [ "$slots" -gt 0 ]; do
  slots=$((slots - 1))
  true >>"$folder/marks.$slots" || exit
done
# Whether a piece is held is said on the command line.
sed -e "0,/^export SLURMFS_OUT=/s||. \"\$SLURMFS_JOB_DIR/$folder/enter.sh\" \|\| exit; &|" \
  -e '0,/^export SLURMFS_JOB_DIR=/s/^#SBATCH  *\(--hold\|-H\) *$/#/' .slurmfs/job.sh >"$folder/.slurmfs/job.sh"
