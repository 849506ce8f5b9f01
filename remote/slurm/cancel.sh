# shellcheck shell=sh disable=SC2016
# cancel.sh TARGET: scancel, except for a job of scrontab. Those are never arrays or heterogeneous.
case $1 in
  *[_+]*) ;;
  *)
    if scontrol show job "$1" 2>/dev/null | grep -q '^ *CronJob=Yes '; then
      echo 'scrontab runs this job, and cancelling it would disable its entry; change that with `scrontab -e`' >&2
      exit 1
    fi
    ;;
esac
scancel "$1"
