# shellcheck shell=sh
# Reads lines of TARGET TASK PREFIX. For each it prints "@TARGET TASK", and then each line of the files PREFIX.*
# after its file's name and a comma.
while read -r target task prefix; do
  echo "@$target $task"
  for file in "$prefix".*[!~]; do
    [ ! -r "$file" ] || while IFS= read -r line; do printf '%s,%s\n' "${file##*/}" "$line"; done <"$file"
  done
done
