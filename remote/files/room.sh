# shellcheck shell=sh
# FOLDER: how full its filesystem is, as far as the site tells. Each line is "SOURCE KB_USED KB_LIMIT FILES_USED
# FILES_LIMIT", with 0 for no limit. A soft limit counts, since its grace runs out.
room() {
  {
    timeout 20 quota -uwp -f "$(df --output=target -- "$1" | tail -n 1)" | sed 's/^/quota /'
    [ "$(stat -fc %T -- "$1")" != lustre ] || timeout 20 lfs quota -q -u "$(id -un)" "$1" | sed 's/^/lfs /'
  } 2>/dev/null | tr -d '*[]' | awk 'NF >= 9 && $(NF - 7) ~ /^[0-9]+$/ && $(NF - 3) ~ /^[0-9]+$/ {
    size = $(NF - 6) > 0 ? $(NF - 6) : $(NF - 5); files = $(NF - 2) > 0 ? $(NF - 2) : $(NF - 1)
    if (size + files > 0) print $1, $(NF - 7), size, $(NF - 3), files }'
  df -k --output=used,avail,iused,iavail -- "$1" |
    awk 'NR == 2 { printf "df %.0f %.0f %.0f %.0f\n", $1, $1 + $2, $3, $3 + $4 }'
}
