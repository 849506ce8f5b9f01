# shellcheck shell=sh
# new-lines TAG, with lines of NUMBER OFFSET ENDED KIND PATH on its input. Of each file it prints the whole lines from
# OFFSET on that hold TAG (or "{" if KIND is status), each after a "|", between "#NUMBER" and "@OFFSET" to go on from.
# "!NUMBER" comes first if the file has become shorter. The end is "whole", or "more" for lack of room or time.
export LC_ALL=C TAG="$1"
wanted=$(cat)
{
  printf '%s\n' "$wanted" | cut -d ' ' -f 5- | tr '\n' '\000' | xargs -0 -r stat -L --printf 'size %s %n\n' -- 2>/dev/null
  printf '%s\n' "$wanted"
} | awk '
function now() { srand(); return srand() }

# A step is short, so that one endless line does not fill the memory. Returns the new offset.
function step(path, from, size, ended, tag,   to, at, command, line) {
  to = from + 4194304 < size ? from + 4194304 : size
  gsub(/\047/, "\047\"\047\"\047", path)
  command = sprintf("tail -c +%.0f <\047%s\047 | head -c %.0f | tr \"\\r\\000\" \"\\n\\n\"", from + 1, path, to - from)
  for (at = from; printed < 2097152 && (command | getline line) > 0; at += length(line) + 1) {
    if (at + length(line) >= to && !(to == size ? ended : at == from)) break
    if (!index(line, tag)) continue
    print "|" substr(line, 1, 4000)
    printed += length(line) < 4000 ? length(line) : 4000
  }
  close(command)
  return at < to ? at : to
}

BEGIN { deadline = now() + 4 }
$1 == "size" { sizes[substr($0, length($2) + 7)] = $2; next }
NF < 5 { next }
{
  path = substr($0, length($1 $2 $3 $4) + 5)
  if (!(path in sizes)) next
  at = $2 + 0
  size = sizes[path] + 0
  if (size < at) { print "!" $1; at = 0 }
  print "#" $1
  for (before = -1; at < size && at != before; at = step(path, at, size, $3 + 0, $4 == "status" ? "{" : ENVIRON["TAG"])) {
    before = at
    if (printed >= 2097152 || now() > deadline) { more = 1; break }
  }
  printf "@%.0f\n", at
  if (more) exit
}
END { print more ? "more" : "whole" }'
