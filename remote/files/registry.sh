# Puts the netrc lines on stdin into Enroot's credentials, in place of the entries for the hosts in "$@".
# shellcheck shell=sh
set -e
umask 077
mkdir -p "$HOME/.config/enroot"
file=$(readlink -f "$HOME/.config/enroot/.credentials")
new=$(mktemp "$file.XXXXXX")
trap 'rm -f "$new"' EXIT
trap 'exit 1' HUP INT TERM

# First, because a `default` entry hides all that follow it.
cat >"$new"
if [ -e "$file" ]; then
  # An entry may go on over several lines.
  awk -v hosts=" $* " '
    $1 == "machine" || $1 == "default" { replaced = $1 == "machine" && index(hosts, " " tolower($2) " ") }
    !replaced || !NF || $1 ~ /^#/
  ' <"$file" >>"$new"
fi
mv -f "$new" "$file"
