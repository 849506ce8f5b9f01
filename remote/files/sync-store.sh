# shellcheck shell=sh disable=SC2154
# A sync for a job: see bundles.h. It follows sync-claim.sh, and shares its arguments: STAGE, the job's staging folder;
# BUNDLE, the new one's name; PREVIOUS and DIGEST, of the snapshot before and of this one; and the project's INODE.
#
# With the VERB "open" it makes the bundle's folder for rsync. With "store" the input is a gzipped tar of code.tgz, and
# of files/ unless rsync has brought those. The answer is nothing, or "lacks" if an earlier bundle is gone or damaged.
#
# A bundle holds files/, which are read-only; their sums; and a seal, which is written last.
code=$stage_dir/code private=$stage/.slurmfs
new=$code/$bundle

# BUNDLE...: a line for each, which changes if a file is removed or written to.
seals() {
  (cd -- "$code" && find "$@" -path '*/files/*' ! -type d -printf '%H %s %T@\n' 2>/dev/null) |
    awk '{ count[$1]++; size[$1] += $2; time[$1] += int($3) % 1000003 }
      END { for (name in count) printf "%s %.0f %.0f %.0f\n", name, count[name], size[name], time[name] }' | sort
}

are_whole() (
  [ $# != 0 ] || return 0
  cd -- "$code" || return
  # shellcheck disable=SC2046
  sealed=$(cat -- $(printf '%s/seal ' "$@") 2>/dev/null) && [ "$(seals "$@")" = "$(echo "$sealed" | sort)" ]
)

seal() (
  cd -- "$new/files" || exit
  find . -type f -exec chmod a-w -- {} + -exec sha256sum -- {} + | tee ../sums >/dev/null &&
    append "$new/sealing" "$(seals "$bundle")" && mv -- "$new/sealing" "$new/seal"
)

# BUNDLE...: brings their part of this snapshot to REMOTE_PATH.
mirror() {
  for each; do set -- "$@" "$lists/$each" && shift; done
  { sed -z 's|^\./|d|' "$lists/folders" && sed -z 's|^\./|f|' "$@" /dev/null; } | check_kinds n || exit
  rm -f -- "$mirrored"
  xargs -0 -r mkdir -p -- <"$lists/folders" || exit
  for each; do
    (cd -- "$code/${each##*/}/files" &&
      xargs -0 cp -P --parents --remove-destination --preserve=timestamps -t "$root" -- <"$each") || exit
    # shellcheck disable=SC2016
    xargs -0 sh -c 'exec find "$@" -maxdepth 0 -type f -exec chmod u+w,go-w -- {} +' sh <"$each" || exit
  done
  append "$mirrored" "$digest"
}

(umask 077 && mkdir -p -- "$code" "$private") || exit
# A purge spares the bundles that a staging folder names, and looks again after it has taken their seals away.
append "$private/uses" "code/$bundle" || exit
mkdir -p -- "$new/files" || exit
if [ "$verb" = open ]; then
  exec ln -sfn -- "$root" "$new/earlier"
fi

lists=$(mktemp -d -p "$private") || exit
trap 'wait; rm -rf -- "$lists"' EXIT
trap 'exit 1' HUP TERM
tar -xzf - --no-same-owner --no-same-permissions --warning=no-timestamp -C "$new" && mv -- "$new/code.tgz" "$private/" &&
  tar -xzf "$private/code.tgz" -m -C "$lists" || exit
earlier=''
for list in "$lists"/*.*; do
  [ ! -e "$list" ] || [ "$list" = "$lists/$bundle" ] || earlier="$earlier ${list##*/}"
done
# shellcheck disable=SC2086
[ -z "$earlier" ] || append "$private/uses" "$(printf 'code/%s\n' $earlier)" || exit
[ ! -L "$new/earlier" ] || rm -f -- "$new/earlier"
sealing=''
if [ -e "$lists/$bundle" ]; then
  seal &
  sealing=$!
else
  rm -r -- "$new"
  bundle=''
fi
# shellcheck disable=SC2086
if ! are_whole $earlier; then
  wait
  rm -rf -- "$new"
  echo lacks
  exit 0
fi

# Where the cluster shares the project's filesystem, REMOTE_PATH can be the project itself.
if [ "$(stat -c %i .)" != "$inode" ]; then
  shown=''
  [ ! -r "$mirrored" ] || read -r shown <"$mirrored"
  # shellcheck disable=SC2086
  case ${shown:-nothing} in
    "$digest") ;;
    "$previous") mirror $bundle ;;
    *) mirror $earlier $bundle ;;
  esac || exit
fi
[ -z "$sealing" ] || wait "$sealing" || exit

[ -d "$stage/project" ] || mkdir -- "$stage/project" || exit
for link; do
  mkdir -p -- "$(dirname -- "$stage/project/$link")" && ln -sfT -- "$root/$link" "$stage/project/$link" || exit
done
# A submission may be waiting for this in claim.sh.
true >"$private/stored"
