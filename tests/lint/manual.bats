#!/usr/bin/env bats
# The manual's links, and the keys in its man page. This needs no harness, so plain `bats` runs it too.
bats_require_minimum_version 1.8.0

setup() {
  cd "$BATS_TEST_DIRNAME/../.." || return
}

prose() { # PAGE: its lines outside blocks of code
  awk '/^ *```/ { code = !code; next } !code' "$1"
}

# As GitHub makes them: a heading that is repeated gets -1, -2 and so on.
anchors() { # PAGE
  prose "$1" | sed -nE 's/\]\([^)]*\)//g; s/^#+ +//p' | tr '[:upper:]' '[:lower:]' |
    sed -E 's/[^[:alnum:] _-]//g; s/ /-/g' | awk '{ print $0 (seen[$0]++ ? "-" seen[$0] - 1 : "") }'
}

relative_links() { # PAGE
  # shellcheck disable=SC2016
  prose "$1" | sed 's/`[^`]*`//g' | grep -oE '\]\([^) ]+' | cut -c3- | grep -vE '^[a-z]+:' || :
}

broken_links() { # PAGE...
  local page link file
  for page; do
    while read -r link; do
      file=$(dirname "$page")/${link%%#*}
      [[ $link != '#'* ]] || file=$page
      if [[ ! -e $file ]]; then
        echo "$page: $link: no such file"
      elif [[ $link == *'#'* ]] && ! grep -qxF -e "${link#*#}" <<<"$(anchors "$file")"; then
        echo "$page: $link: no such heading"
      fi
    done < <(relative_links "$page")
  done
}

@test "the check of links finds a missing file and a missing heading, and skips code" {
  cd "$BATS_TEST_TMPDIR"
  mkdir docs
  # shellcheck disable=SC2016
  printf '%s\n' "# A job's \`ctl\`" '## Twice' '## Twice' '```' '# comment' '[x](in-code.md)' '```' >docs/b.md
  printf '%s\n' '# Top' '[1](docs/b.md#a-jobs-ctl) [2](docs/b.md#twice-1) [3](#top) [4](docs/) [5](https://example.org/)' \
    '[6](gone.md) [7](docs/b.md#comment)' >a.md
  run -0 broken_links a.md docs/b.md
  [[ $output == $'a.md: gone.md: no such file\na.md: docs/b.md#comment: no such heading' ]]
}

@test "every relative link in the README and the manual leads to a file and a heading" {
  mapfile -t pages < <(find README.md docs -name '*.md')
  run -0 broken_links "${pages[@]}"
  echo "$output"
  [[ ! $output ]]
}

@test "the man page has an entry for every key of a spec" {
  keys=$(jq -r '.properties | keys[]' docs/spec.schema.json | sort)
  grep -qx command <<<"$keys"
  entries=$(sed -n '/^\.SH SPEC\.YAML/,/^\.SH SEE ALSO/{/^\.T[PQ]$/{n;p}}' docs/man/slurmfs.5 | grep -oE '[a-z_]+' | sort -u)
  run -0 comm -3 <(echo "$keys") <(echo "$entries")
  echo "only in the schema, or (indented) only in the man page: $output"
  [[ ! $output ]]
}
