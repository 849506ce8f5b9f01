#!/bin/sh
# The part of `prepare` for a script that lies on the cluster: what directives.c and paths.c do for one on
# the user's machine. It follows prepare-checks.sh. Files are replaced whole, since `prepare` may run twice.

# PLACE PATH DEFAULTS RIVALS. DEFAULTS is pairs of lines: a family's pattern, or nothing, and a #SBATCH line.
# Leaves "NAME VALUE" lines in $directives, for the options of the first component that matter here.
compose_script() {
  [ -r "$2" ] || refuse "$1" "the script $2 is not readable; correct its permissions"
  [ -s "$2" ] || refuse "$1" "the script $2 is empty; write it first"
  directives=$(DEFAULTS=$3 RIVALS=$4 LC_ALL=C awk '
    function fix(line,   rest) {
      gsub(/\302\240/, " ", line)
      while (match(line, /[ \t]-?(\342\200\220|\342\200\221|\342\200\222|\342\200\223|\342\200\224|\342\210\222)+-?[A-Za-z]/)) {
        rest = substr(line, RSTART + RLENGTH - 1)
        line = substr(line, 1, RSTART) (rest ~ /^[A-Za-z][A-Za-z]/ ? "--" : "-") rest
      }
      if (line !~ /"/) gsub(/\342\200\234|\342\200\235/, "\"", line)
      return line
    }
    function split_words(line,   i, c, quote, word) {
      for (i = 8; i <= length(line) + 1; i++) {
        c = substr(line, i, 1)
        if (c == "" || (quote == "" && c ~ /[ \t#]/)) {
          if (word != "") words[++word_count] = word
          word = ""
          if (c == "#") return
        } else if (c == "\\") word = word substr(line, ++i, 1)
        else if (quote == "" ? c == "\"" || c == "\047" : c == quote) quote = quote == "" ? c : ""
        else word = word c
      }
    }
    function report(name, letter, shortest,   i, typed, value) {
      for (i = 1; i <= word_count; i++) {
        typed = words[i]
        sub(/=.*/, "", typed)
        if (length(typed) >= shortest + 2 && index("--" name, typed) == 1)
          value = typed == words[i] ? words[i + 1] : substr(words[i], length(typed) + 2)
        else if (index(words[i], "-" letter) == 1)
          value = length(words[i]) > 2 ? substr(words[i], 3) : words[i + 1]
      }
      if (value != "") print name, value
    }
    function separates(line) { return tolower(line) ~ /^#sbatch[ \t]*(hetjob|packjob)/ }
    BEGIN { copy = ".slurmfs/script.new"; job = ".slurmfs/job.new" }
    {
      sub(/\r+$/, "")
      if (NR == 1) sub(/^\357\273\277/, "")
      if (!body && $0 !~ /^[ \t]*(#|$)/) body = NR
      if (!body && /^#SBATCH/) {
        $0 = fix($0)
        if (separates($0)) later = 1
        if (!later) split_words($0)
        options = substr($0, 2)
        sub(/#.*/, "", options)
        all = all options " "
      }
      lines[NR] = $0
      print > copy
    }
    END {
      if (!body) body = NR + 1
      count = split(ENVIRON["DEFAULTS"], pairs, "\n")
      for (n = 1; n < count; n += 2)
        if (pairs[n] == "" || all !~ pairs[n]) defaults = defaults pairs[n + 1] "\n"
      printf "#!/bin/bash\n%s", defaults > job
      for (n = lines[1] ~ /^#!/ ? 2 : 1; n < body; n++) {
        line = lines[n]
        while (line ~ /^#SBATCH/ && sub(ENVIRON["RIVALS"], " ", line)) {}
        printf "%s\n%s", line, (separates(line) ? defaults : "") > job
      }
      while ((getline line < ".slurmfs/rest.sh") > 0) print line > job
      for (n = body; n <= NR; n++) print lines[n] > job
      report("job-name", "J", 1); report("chdir", "D", 2); report("output", "o", 2); report("error", "e", 2)
      report("array", "a", 2); report("dependency", "d", 3)
    }' <"$2") && chmod 700 .slurmfs/script.new && mv -f .slurmfs/script.new .slurmfs/script &&
    mv -f .slurmfs/job.new .slurmfs/job.sh && return
  refuse "$1" "the script $2 could not be copied to $PWD; see that there is room"
}

# NAME: sets $value, and fails if the script does not say.
directive() {
  value="
$directives"
  case $value in *"
$1 "*) ;; *) value='' && return 1 ;; esac
  value=${value#*"
$1 "}
  value=${value%%"
"*}
}

# PLACE OVERRIDDEN WORKDIR NAME: checks the script's own working directory, and makes its log folders.
follow_directives() {
  workdir=$3 name=$4
  for option in job-name chdir output error; do
    case $2 in *" $option "*) continue ;; esac
    directive "$option" || continue
    case $option:$value in job-name:* | *:/*) ;; *) value=$workdir/$value ;; esac
    case $option in
    job-name) name=$value ;;
    chdir)
      workdir=$value
      require "$1" -d "the script's working directory" "$workdir"
      printf 'arg --chdir=%s\n' "$workdir"
      ;;
    *)
      folder='' value=${value%/*}/
      while [ "${value#*%}" != "$value" ]; do
        folder=$folder${value%%\%*} value=${value#*%}
        case $value in
        %*) folder=$folder% ;;
        x*) folder=$folder$name ;;
        u*) folder=$folder$(id -un) ;;
        *)
          printf 'warning %s\n' "the script's log folder has a % pattern, and Slurm before 23.02 does not make it"
          folder=${folder%/*} value=//
          ;;
        esac
        value=${value#?}
      done
      folder=$folder$value
      [ "$folder" = / ] || log_folder "$1" "${folder%/}"
      ;;
    esac
  done
}

# PLACE: --dependency for the spec's `after` would replace the script's own.
keep_dependency() {
  directive dependency || return 0
  case $value in *\?*) refuse "$1" "Slurm cannot join the script's dependency, which has ?, with after" ;; esac
  printf 'after %s\n' "$value"
}

# PLACE TASKS LIMIT: whichever of the two is empty comes from the script's own --array.
adjust_array() {
  directive array || [ -n "$2" ] || refuse "$1" "parallel limits the tasks of an array, and this script has none"
  limit=$3
  case $limit:$value in :*%*) limit=${value#*%} ;; esac
  printf 'arg --array=%s\n' "${2:-${value%\%*}}${limit:+%$limit}"
}
