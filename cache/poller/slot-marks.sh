# shellcheck shell=sh
# Reads lines of KEY SKIP PATH. For each it prints "job KEY", and the lines of that file after the first SKIP;
# or "unreadable".
LC_ALL=C exec awk '{
  print "job " $1
  skip = $2
  sub(/^[^ ]* [^ ]* /, "")
  while ((got = (getline line < $0)) > 0) if (skip-- <= 0) print line
  if (got < 0) print "unreadable"
  close($0)
}'
