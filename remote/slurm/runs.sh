# shellcheck shell=sh disable=SC2154
# runs FROM TO, in seconds since 1970. Only with its steps does sacct add up a job's CPU time, so they are dropped here.
{
  TZ=UTC0 sacct --user="$(id -u)" "$sacct_scope" --duplicates --noconvert --noheader --parsable2 --delimiter="$(printf '\037')" \
    --starttime="$(date -ud "@$1" +%FT%T)" --endtime="$(date -ud "@$2" +%FT%T)" \
    --format=JobIDRaw,JobID,Account,Partition,QOS,State,Submit,Start,End,ElapsedRaw,AllocCPUS,TotalCPU,AllocTRES,JobName ||
    echo failed
} | awk '$0 == "failed" { failed = 1; next } { failed = 0 } !/^[0-9]*\./; END { exit failed }'
