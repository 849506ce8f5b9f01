# shellcheck shell=sh disable=SC2154
# A sync for a job: see bundles.h. It follows sync-claim.sh, and shares its arguments: STAGE, the job's staging folder;
# BUNDLE, the new one's name; PREVIOUS and DIGEST, of the snapshot before and of this one; the project's INODE; and the
# names of the EARLIER bundles that it builds on.
#
# With the VERB "open" it makes the bundle's folder for rsync. With "store" the input is a gzipped tar of that folder:
# code.tgz, the `items` that REMOTE_PATH needs (item_list.h), and files/ unless rsync has brought those. The answer is
# nothing; "lacks" if an earlier bundle is gone or damaged; or "behind" if there is a PREVIOUS that REMOTE_PATH lacks.
#
# A finished bundle holds files/, which are read-only; their sums; and a seal, which is written last.
code=$stage_dir/code private=$stage/.slurmfs
new=$code/$bundle
newline='
'

# BUNDLE...: a line for each, which changes if a file is removed or written to.
seals() {
  (cd -- "$code" && find "$@" -path '*/files/*' ! -type d -printf '%H %s %T@\n' 2>/dev/null) |
    awk '{ count[$1]++; size[$1] += $2; time[$1] += int($3) % 1000003 }
      END { for (name in count) printf "%s %.0f %.0f %.0f\n", name, count[name], size[name], time[name] }'
}

are_whole() {
  [ $# != 0 ] || return 0
  now=$(seals "$@")
  for each; do
    { read -r sealed <"$code/$each/seal"; } 2>/dev/null || return
    case $newline$now$newline in *"$newline$sealed$newline"*) ;; *) return 1 ;; esac
  done
}

take_sums() (
  cd -- "$new/files" && find . -type f -exec chmod a-w -- {} + -exec sha256sum -- {} + >../sums
)

# KIND BUNDLE PATH...: brings them to REMOTE_PATH.
mirror() {
  kind=$1 from=$code/$2/files
  shift 2
  if [ "$kind" = d ]; then
    for path; do [ -d "$path" ] || mkdir -p -- "$@" || exit; done
  else
    (cd -- "$from" && exec cp -P --parents --remove-destination --preserve=timestamps -t "$root" -- "$@") || exit
    [ "$kind" = l ] || chmod u+w,go-w -- "$@" || exit
  fi
}

# ACTION
each_item() {
  # shellcheck disable=SC2034
  action=$1
  # shellcheck source=/dev/null
  . "$new/items" || exit
}

shown=''
[ ! -r "$mirrored" ] || read -r shown <"$mirrored"
# Where the cluster shares the project's filesystem, REMOTE_PATH can be the project itself.
[ "${facts%% *}" != "$inode" ] || shown=$digest
if [ "$verb" = store ] && [ -n "$previous" ] && [ "$shown" != "$previous" ] && [ "$shown" != "$digest" ]; then
  echo behind
  exit 0
fi

(umask 077 && mkdir -p -- "$code" "$private") || exit
# A purge spares the bundles that a staging folder names, and looks again after it has taken their seals away.
# shellcheck disable=SC2086
append "$private/uses" "$(printf 'code/%s\n' "$bundle" $earlier)" || exit
if [ "$verb" = open ]; then
  mkdir -p -- "$new/files" && exec ln -sfn -- "$root" "$new/earlier"
  exit
fi

needless=$new
trap 'wait; rm -rf -- "$needless"' EXIT
trap 'exit 1' HUP TERM
# shellcheck disable=SC2086
are_whole $earlier &
checking=$!
tar -xzf - --no-same-owner --no-same-permissions --warning=no-timestamp -C "$code" || exit
[ ! -L "$new/earlier" ] || rm -f -- "$new/earlier"
{ mv -- "$new/code.tgz" "$private/" && { [ ! -d "$new/files" ] || take_sums; }; } &
summing=$!
if ! wait "$checking"; then
  echo lacks
  exit 0
fi
if [ "$shown" != "$digest" ]; then
  each_item check_kind
  rm -f -- "$mirrored" || exit
  each_item mirror
  # Without this line, the next sync merely brings every file.
  { echo "$digest" >"$mirrored"; } 2>/dev/null
fi
wait "$summing" || exit

[ -d "$stage/project" ] || mkdir -- "$stage/project" || exit
for link; do
  mkdir -p -- "$(dirname -- "$stage/project/$link")" && ln -sfT -- "$root/$link" "$stage/project/$link" || exit
done
[ ! -d "$new/files" ] || needless=$new/items
# A submission may be waiting for this in claim.sh.
true >"$private/stored" || exit
# Without a seal, the next sync merely sends everything again.
[ ! -d "$new/files" ] || seals "$bundle" >"$new/seal" || :
