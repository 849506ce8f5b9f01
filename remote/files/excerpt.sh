#!/bin/sh
# excerpt TAG LINES BYTES LINE_BYTES WINDOW SECONDS [REQUIRED_PATH...], with NUL-terminated paths on its input.
# For each file it prints "W PATH" (whole), "C PATH" (cut) or "S PATH" (skipped), "|LINE" for each line and "@MTIME";
# at last "E". A newline in a path is \001. Small files cost no process each, so thousands take about a second.
export LC_ALL=C
export TAG="$1" KEEP="$2" BYTES="$3" LINE_BYTES="$4" WINDOW="$5" SECONDS_ALLOWED="$6"
shift 6
REQUIRED=$(printf '%s\000' "$@" | tr '\n\000' '\001\n')
# shellcheck disable=SC2016,SC2089,SC2090
export REQUIRED FILTER='grep -aF -e "$TAG" | tail -n $((KEEP + 1))'

# The root folder goes first: its line shows that stat works here.
{ printf '/\000' && cat; } | xargs -0 stat -L --printf '%s %f %Y %n\0' -- 2>/dev/null | tr '\n\000' '\001\n' | awk '
function now() { srand(); return srand() }

# Holds the last lines that are within both limits, from ring[first] to ring[seen - 1].
function hold(line) {
  ring[seen] = substr(line, 1, line_bytes)
  held += length(ring[seen++]) + 2
  while (seen - first > keep || held - length(ring[first]) - 2 >= bytes) {
    held -= length(ring[first]) + 2
    delete ring[first++]
  }
}

function take(line,   pieces, count, i) {
  if (tag != "" && !index(line, tag)) return
  sub(/\r+$/, "", line)
  if (!index(line, "\r")) { hold(line); return }
  count = split(line, pieces, /\r+/)
  for (i = tag == "" ? count : 1; i <= count; i++) take(pieces[i])
}

# grep holds a whole line in memory, so it gets 4 MiB at a time. split cuts only a line that is longer than that.
function read_large(path,   command, line) {
  gsub(/\047/, "\047\"\047\"\047", path)
  command = "tail -c \"$WINDOW\" <\047" path "\047"
  if (tag != "") command = command " | tr \"\\r\\000\" \"\\n\\n\" | SHELL=/bin/sh split -C 4M --filter=\"$FILTER\""
  while ((command | getline line) > 0) take(line)
  close(command)
}

function excerpt(name, size, mtime,   path, line, got) {
  path = name
  gsub(/\001/, "\n", path)
  split("", ring)
  first = seen = held = 0
  if (size > window || size > 1048576) read_large(path)
  else {
    while ((got = (getline line < path)) > 0) take(line)
    close(path)
    if (got < 0) return
  }
  print (first > 0 || size > window ? "C " : "W ") name
  for (; first < seen; first++) print "|" ring[first]
  print "@" mtime
  printed += held
}

BEGIN {
  tag = ENVIRON["TAG"]; keep = ENVIRON["KEEP"] + 0; bytes = ENVIRON["BYTES"] + 0
  line_bytes = ENVIRON["LINE_BYTES"] + 0; window = ENVIRON["WINDOW"] + 0
  deadline = now() + ENVIRON["SECONDS_ALLOWED"]
  for (n = split(ENVIRON["REQUIRED"], names, "\n"); n > 0; n--) required[names[n]]
}

$2 ~ /^8...$/ {
  name = substr($0, length($1) + length($2) + length($3) + 4)
  costly = $1 + 0 > 67108864 && window > 67108864
  if (!(name in required) && (costly || printed > 8388608 || now() > deadline)) print "S " name
  else excerpt(name, $1 + 0, $3)
}

END { if (NR) print "E" }'
