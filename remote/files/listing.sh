#!/bin/sh
# PACK PATH: prints "TYPE MODE SIZE MTIME NAME" for the path itself and for each entry, then a word that says how it
# went, each ended by NUL.
export LC_ALL=C

list() {
  if ! why=$(stat -L -- "$1" 2>&1); then
    case $why in
    *'Permission denied') outcome=denied ;;
    *'Not a directory') outcome=notdir ;;
    *'No such file or directory' | *'symbolic links' | *'name too long') outcome=missing ;;
    *) outcome=failed ;;
    esac
  else
    find -L "$1" -maxdepth 0 -printf '%y %m %s %Ts .\0'
    if [ ! -d "$1" ]; then
      outcome=notdir
    elif [ ! -r "$1" ] || [ ! -x "$1" ]; then
      outcome=denied
    else
      # find leaves out a link to the folder that it is in, and complains of links that it may not follow.
      find -L "$1" -mindepth 1 -maxdepth 1 -printf '%y %m %s %Ts %f\0' 2>/dev/null
      [ $? -le 1 ] && outcome=listed || outcome=failed
    fi
  fi
  printf '%s\0' "$outcome"
}

case $1 in
zstd) list "$2" | zstd -1 -q -c ;;
gzip) list "$2" | gzip -1 -c ;;
*) list "$2" ;;
esac
