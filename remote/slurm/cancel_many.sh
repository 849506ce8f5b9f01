# shellcheck shell=sh
# cancel_many.sh IDS STATE: one scancel for the ids, or for those of them that are in STATE if that is not empty.
# An id that ends in ? may be a job of scrontab, which is spared and printed, since scancel would disable its entry.
# So is a job that another machine has protected.
set -f
ids='' has_crontab=''
case $1 in
  *\?*) command -v scrontab >/dev/null && ! LC_ALL=C scrontab -l 2>&1 | grep -Eq '^no crontab for|scrontab is disabled' &&
    has_crontab=yes ;;
esac
for id in $1; do
  if [ -e "$HOME/.slurmfs/protected/${SLURM_CLUSTERS-}.${id%\?}" ]; then
    echo "${id%\?}"
  elif [ -n "$has_crontab" ] && [ "$id" != "${id%\?}" ] && scontrol show job "${id%\?}" 2>&1 | grep -q '^ *CronJob=Yes '; then
    echo "${id%\?}"
  else
    ids="$ids ${id%\?}"
  fi
done
# shellcheck disable=SC2086
[ -z "$ids" ] || scancel ${2:+"--state=$2"} $ids
