# Which tests there are, and which of them were asked for.
# shellcheck shell=bash
#
# A plan has a line for each thing to run, with tabs between the fields:
#   unit  FILE  FILTER        Criterion tests of the program that FILE belongs to
#   bats  FILE  NAME  LINK  TAGS

list_bats() { # ALL_LINKS
  find tests -name '*.bats' -print0 | sort -z | xargs -0 -r awk -v all="$1" -v OFS='\t' '
    FNR == 1 { file_tags = tags = "" }
    /^# *bats +file_tags=/ { file_tags = substr($0, index($0, "=") + 1) }
    /^# *bats +test_tags=/ { tags = substr($0, index($0, "=") + 1) }
    /^@test / {
      name = $0
      sub(/^@test +./, "", name)
      sub(/. +\{ *$/, "", name)
      tags = "," file_tags "," tags ","
      gsub(/ /, "", tags)
      links = ""
      if (tags ~ /,links,/ || all && FILENAME ~ /^tests\/mount\//) links = "libssh2 openssh local"
      if (tags ~ /,ssh_links,/ || all && tags ~ /,remote,/) links = "libssh2 openssh"
      if (match(tags, /,link:[a-z0-9]+/)) links = substr(tags, RSTART + 6, RLENGTH - 6)
      count = split(links ? links : "auto", link, " ")
      for (i = 1; i <= count; i++) print "bats", FILENAME, name, link[i], tags
      tags = ""
    }'
}

list_units() {
  grep -rE --include='*.c' '^(Parameterized)?Test\(' tests/unit |
    sed -nE 's/^([^:]*):(Test\(|ParameterizedTest\([^,]*, *)(\w+), *(\w+).*/unit\t\1\t\3\/\4/p' | sort
}

unit_programs() {
  find tests/unit -mindepth 2 -name meson.build | cut -d/ -f1-3 | sort -u | sed 's|.*|unit\t&/\t*|'
}

plan() { # ALL_LINKS [PATH|PATTERN...]
  local wanted path
  if (($# == 1)); then
    # Tests that start a cluster take longest, so they go first.
    list_bats "$1" | awk '/,(own_cluster|no_accounting|site:[a-z_]+|slow),/ { print; next } { rest = rest $0 "\n" } END { printf "%s", rest }'
    unit_programs
    return
  fi
  for wanted in "${@:2}"; do
    if [[ -e $wanted && $wanted == */* || $wanted == tests ]]; then
      path=$(realpath --relative-to=. "$wanted")
      { list_bats "$1" && if [[ -d $path ]]; then unit_programs; else list_units; fi; } |
        awk -F'\t' -v path="$path" '$2 == path || index($2, path "/") == 1'
    else
      { list_bats "$1" && list_units; } | grep -E -- "${wanted}" || :
    fi
  done | awk '!seen[$0]++'
}

targets_for() { # all|FILE...: the ninja targets that the tests in these files need
  local file folder
  for file; do
    IFS=/ read -ra folder <<<"$file"
    case $file in
      all) echo all ;;
      tests/unit/*) echo "tests/unit/test-${folder[2]}" ;;
      *)
        ninja -C "$BUILD_DIR" -t targets all | grep -E ': c_LINKER$' | cut -d: -f1 |
          grep -E "^tests/${folder[1]}/$([[ ${folder[1]} != mount ]] || echo '|^slurmfs$')" ||
          echo build.ninja
        ;;
    esac
  done | sort -u
}
