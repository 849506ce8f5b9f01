# Puts the netrc lines on stdin into Enroot's credentials, in place of the entries for the hosts in "$@".
# Prints the file's path.
# shellcheck shell=sh
set -e
umask 077

# As Enroot decides: the environment wins, then the first line of the site's settings, whose value bash expands.
folder=${ENROOT_CONFIG_PATH-}
if [ -z "$folder" ] && enroot=$(command -v enroot); then
  settings=$(sed -n 's/^config::init "\(\/.*\)"$/\1/p' "$enroot" | head -n 1)
  settings=${settings:-/etc/enroot/enroot.conf}
  value=$(cat "$settings" "$settings".d/*.conf 2>/dev/null | sed -n 's/^[[:blank:]]*ENROOT_CONFIG_PATH[[:blank:]=]\{1,\}//p' | head -n 1)
  folder=$(XDG_CONFIG_HOME=${XDG_CONFIG_HOME:-$HOME/.config} bash -c "echo $value" </dev/null)
fi
folder=${folder:-${XDG_CONFIG_HOME:-$HOME/.config}/enroot}
printf %s "$folder/.credentials"

mkdir -p -- "$folder"
file=$(readlink -f -- "$folder/.credentials")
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
