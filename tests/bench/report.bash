# The table that ./dev bench prints.
# shellcheck shell=bash

line() { # ROW WORK LINK OURS PEER RATIO TARGET VERDICT
  printf '%-8s %-46s %-8s %10s  %-22s %6s  %-10s %s\n' "$@" | sed 's/ *$//'
}

heading() {
  line row work link slurmfs peer ratio target ''
}

amount() { # NUMBER UNIT: us, bytes, or a word to print as it is
  awk -v n="$1" -v unit="$2" 'BEGIN {
    if (unit == "us") { unit = n < 1e6 ? "ms" : "s"; n /= n < 1e6 ? 1e3 : 1e6 }
    if (unit == "bytes" && n >= 1e3) { unit = n < 1e6 ? "kB" : "MB"; n /= n < 1e6 ? 1e3 : 1e6 }
    printf n >= 100 ? "%.0f %s\n" : "%.3g %s\n", n, unit
  }'
}

verdict() { # NUMBER MOST
  [[ ! $2 ]] || awk -v n="$1" -v most="$2" 'BEGIN { print n <= most ? "holds" : "MISSES" }'
}

report_ratio() { # WORK OURS PEER_NAME PEER [MOST]: the ratio is our time over the peer's
  local ratio
  ratio=$(awk -v ours="$2" -v peer="$4" 'BEGIN { print ours / peer }')
  line "$ROW" "$1" "$LINK" "$(amount "$2" us)" "$3 $(amount "$4" us)" "$(printf %.3f "$ratio")" "${5:+<= $5}" \
    "$(verdict "$ratio" "${5:-}")"
}

report_amount() { # WORK NUMBER UNIT [MOST]
  line "$ROW" "$1" "$LINK" "$(amount "$2" "$3")" '' '' "${4:+<= $(amount "$4" "$3")}" "$(verdict "$2" "${4:-}")"
}
