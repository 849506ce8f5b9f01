#!/bin/sh
# What rsync runs in the place of ssh, on this machine: HOST COMMAND...
# `connect` runs a line on the cluster; `start` is the command line that prints `mark` there and execs the rest.
# What a login shell prints before that would break rsync's protocol, so it is dropped.
shift
exec 3>&1
status=$(
  exec 4>&1
  {
    connect -T "${start:?} $*" 3>&- 4>&-
    echo $? >&4
  } | {
    while read -r line && [ "$line" != "${mark:?}" ]; do :; done
    exec cat
  } >&3
)
[ "$status" != 255 ] || echo "$mark" >&2
# Some failures on the cluster reach rsync in no other way.
exit "$status"
