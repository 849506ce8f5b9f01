# shellcheck shell=sh disable=SC2016
# Reads lines of "ID MARKS_FILE", and prints "ID TASK STATUS" for each task whose last exit mark has a status of
# 128 or more. TASK is -1 outside an array. A filesystem that hangs must not hide the jobs' ends.
LC_ALL=C timeout 20 awk '{
  id = $1
  file = substr($0, length(id) + 2)
  split("", last)
  while ((getline < file) > 0) if ($1 == "exit") last[$2 == "-" ? -1 : $2] = $5
  close(file)
  for (task in last) if (last[task] + 0 >= 128) print id, task, last[task]
}'
