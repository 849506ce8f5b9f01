#!/bin/sh
# NONCE PACK ANCHOR OFFSET LENGTH POLLS PATH..., and for each path a line of input: STAMP SIZE FROM TAIL.
# While the first path is empty, it first waits, and looks at most POLLS times, up to 20 ms apart.
# Prints LENGTH bytes at OFFSET of the first path, then a line for each path, and pieces of those that changed.
# Files that did not change share one process between them. Last, stderr gets the time.
# Nothing else runs in the lane meanwhile, so where files are slow to open, it answers only for the first few.
nonce=$1 pack=$2 anchor=$3 offset=$4 length=$5 polls=$6
shift 6
export LC_ALL=C

# PATH. Opening makes NFS ask its server; stat alone may be a minute behind.
look_anew() {
  if [ -f "$1" ]; then true <"$1"; else true <"${1%/*}/."; fi
}

# Slurm creates a log shortly before the job can write to it.
quick=30
while [ $((polls -= 1)) -ge 0 ] && [ ! -s "$1" ]; do
  if [ -e "$1" ] && [ $((quick -= 1)) -ge 0 ]; then sleep 0.002; else sleep 0.02; fi
  look_anew "$1" 2>/dev/null
done

clock() {
  read -r now _ </proc/uptime
  now=${now%.*}${now#*.}
  now=${now#0}
}

# COUNT HUNDREDTHS: whether to stop after that many files. It looks at every fourth.
is_late() {
  [ $(($1 % 4)) = 0 ] && clock && [ $((now - began)) -ge "$2" ]
}

piece() {
  echo "piece $2"
  dd if="$1" iflag=skip_bytes,count_bytes,fullblock,nonblock bs=128K skip="$2" count="$3" 2>/dev/null
  echo "$nonce$?"
}

# The bytes that vouch for the rest are read last, so that a rewrite in between cannot pass for growth.
pieces() {
  start=$((size > tail ? (size - tail) / 4096 * 4096 : 0))
  start=$((size >= old_size && from > start ? from : start))
  piece "$path" "$start" $((size - start))
  [ "$start" = 0 ] && return
  piece "$path" 0 "$anchor"
  if [ $((old_size > anchor && old_size - anchor < start)) = 1 ]; then
    piece "$path" $((old_size - anchor)) "$anchor"
  fi
}

probe() {
  if [ "$length" != 0 ] && [ -f "$1" ]; then piece "$1" "$offset" "$length"; fi
  clock
  began=$now opened=0 answered=0
  for path; do
    look_anew "$path"
    opened=$((opened + 1))
    ! is_late "$opened" 15 || break
  done 2>/dev/null
  if [ "$opened" != $# ]; then
    asked=$#
    for path; do
      [ $# = $((asked + opened)) ] || set -- "$@" "$path"
    done
    shift "$asked"
  fi
  stat -L -c '%f %s %i:%.9Y' -- "$@" 2>&1 | for path; do
    read -r mode size stamp
    read -r old_stamp old_size from tail <&3
    case "$mode $stamp" in
    8???' '*)
      if [ -r "$path" ]; then
        echo "file $size $stamp"
        if [ "$tail" != 0 ] && [ "$size" != 0 ] && [ "$size $stamp" != "$old_size $old_stamp" ]; then pieces; fi
      else
        echo "closed $size $stamp"
      fi
      ;;
    [1-9a-c]???' '*) echo "special 0 ${stamp%%:*}:0" ;;
    *'Permission denied') echo denied ;;
    *'No such file or directory' | *'Not a directory' | *'symbolic links' | *'name too long') echo missing ;;
    *) echo failed ;;
    esac
    answered=$((answered + 1))
    ! is_late "$answered" 40 || break
  done
  echo end
}

case $pack in
zstd) probe "$@" | ZSTD_NBTHREADS=1 zstd -1 -q -c ;;
gzip) probe "$@" | gzip -1 -c ;;
*) probe "$@" ;;
esac 3<&0
read -r uptime _ </proc/uptime && echo "$uptime" >&2
