#!/bin/sh
# check WORKDIR COMMAND JOB_ID JOB_DIR: what the project's custom_check prints, and how it ended if it failed.
export SLURMFS_JOB_ID="$3" SLURMFS_JOB_DIR="$4"
shell=$(command -v bash || echo sh)
{
  cd -- "$1" && timeout -k 2 55 "$shell" -c "$2" </dev/null
  status=$?
  case $status in
  0) ;;
  124) echo "slurmfs: custom_check was stopped after 55 seconds" ;;
  *) echo "slurmfs: custom_check ended with status $status" ;;
  esac
} 2>&1 | tail -c 1048576
