#!/bin/sh
# The part of `prepare` for a linked virtual environment. It follows prepare-checks.sh.
# `pip install -e` there points at remote_path, which later syncs change. PYTHONPATH comes before what it installed, so
# the job gets the same folders of its own copy there.

# SITE_PACKAGES: the folders that its editable installs add, a line each, or "?FILE" where only running FILE would tell.
editable_folders() {
  for file in "$1"/*.pth "$1"/*editable*.py; do
    [ -f "$file" ] || continue
    case $file in
      *.pth) grep '^/' "$file" ;;
      */__editable___*_finder.py)
        grep '^MAPPING' "$file" | grep -o "'[^']*': '/[^']*'" | sed "s|^'\\([^']*\\)': '\\(.*\\)/\\1'\$|\\2|; t; s|.*|?$file|"
        ;;
      *) printf '?%s\n' "$file" ;;
    esac
  done
}

warn_of_editable() {
  printf 'warning %s\n' "the editable install $1 cannot be pointed at the job's own copy, so the job imports it from \
remote_path, as the latest sync has left it"
}

# PLACE REMOTE_PATH COPY LINK
follow_editable() {
  real=$(cd -- "$2" 2>/dev/null && pwd -P) || return 0
  for site in "$2/$4"/lib/python*/site-packages; do editable_folders "$site"; done | sort -u | while IFS= read -r folder; do
    case $folder in
      '?'*)
        ! grep -qF -e "$2" -e "$real" "${folder#?}" || warn_of_editable "${folder#?}"
        continue
        ;;
      "$2/$4"/* | "$real/$4"/*) continue ;;
      "$2" | "$2"/*) own=$3${folder#"$2"} ;;
      "$real" | "$real"/*) own=$3${folder#"$real"} ;;
      *) continue ;;
    esac
    # What was compiled there is not in the copy.
    if [ -n "$(find "$folder" -name site-packages -prune -o -name '*.cpython-*.so' -print -quit)" ] ||
      [ "$own" != "${own#*:}" ]; then
      warn_of_editable "of $folder"
    else
      printf %s: "$own" >>.slurmfs/pythonpath
    fi
  done
}
