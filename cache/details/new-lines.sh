# shellcheck shell=sh
# new-lines TAG, with lines of NUMBER OFFSET ENDED HEAD FROM TO PATH on its input. Of each file whose time lies between
# FROM and TO it prints the whole lines from OFFSET on that hold TAG, each after a "|", between "#NUMBER" and "@OFFSET"
# to go on from. HEAD is "-" for a log. For a status file, whose lines hold "{", it is "^" and the digits of the first
# line, as printed last time. "!NUMBER" comes first if the file was written anew. The end is "whole", or "more" for
# lack of room or time.
export LC_ALL=C TAG="$1"
wanted=$(cat)
{
  printf '%s\n' "$wanted" | cut -d ' ' -f 7- | tr '\n' '\000' | xargs -0 -r stat -L --printf 'size %s %Y %n\n' -- 2>/dev/null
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

$1 == "size" { path = substr($0, length($2 $3) + 8); sizes[path] = $2; times[path] = $3; next }
NF < 7 { next }
{
  path = substr($0, length($1 $2 $3 $4 $5 $6) + 7)
  if (!(path in sizes) || times[path] + 0 < $5 + 0 || ($6 + 0 && times[path] + 0 > $6 + 0)) next
  at = $2 + 0
  size = sizes[path] + 0
  head = $4
  if (head != "-") {
    head = ""
    getline head <path
    close(path)
    gsub(/[^0-9]/, "", head)
    head = "^" substr(head, 1, 200)
  }
  if (size < at || head != $4) { print "!" $1; at = 0 }
  print "#" $1
  if (head != "-") print head
  for (before = -1; at < size && at != before; at = step(path, at, size, $3 + 0, head == "-" ? ENVIRON["TAG"] : "{")) {
    before = at
    if (printed >= 2097152 || (deadline && now() > deadline)) { more = 1; break }
    if (!deadline) deadline = now() + 4
  }
  printf "@%.0f\n", at
  if (more) exit
}
END { print more ? "more" : "whole" }'
