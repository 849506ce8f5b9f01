#!/usr/bin/env bats
# Each script of a table runs twice under each login profile: by hand with ssh and sbatch, and through the mount.
# Environment, working directory, arguments, limits, logs, exit status and signals must be the same.
# shellcheck disable=SC2016,SC2088
load ../harness/harness
load slurm

ARGS=(sample1 'two  words' '' '$HOME' --flag)

# What differs between any two jobs or logins, and what slurmfs adds or drops on purpose (docs/logins.md).
VOLATILE='_|OLDPWD|SHLVL|SSH_.*|SLURMFS_.*|SLURM_(OPEN_MODE|JOB_?ID|TASK_PID|JOB_(START|END)_TIME|JOB_SLUID|ARRAY_JOB_ID)'

write_scripts() {
  remote_write w/report.sh <<END
#!/bin/bash
#SBATCH -J report -w n1 --mem 100M -o report-%j.out
env -0 | grep -zEv '^($VOLATILE)=' | sort -z | tr '\0' '\n'
printf '[%s]\n' "\$PWD" "\$@" "\$(umask)" "\$(ulimit -Sn)" "\$-" "\$(cat)"
grep -E '^Sig(Ign|Blk)' /proc/self/status
mktemp >/dev/null && srun sh -c 'echo "step: \$FROM_PROFILE"'
echo to stderr >&2
false
exit 3
END
  remote_write w/perl.sh <<'END'
#!/usr/bin/perl -w
#SBATCH -w n1 --mem 100M -D sub -o perl-%j.out -e perl-%j.err
$| = 1;
print join('|', @ARGV, `pwd`);
warn "to stderr\n";
kill 'ABRT', $$;
END
  remote_write w/signals.sh <<'END'
#!/bin/sh
#SBATCH -w n1 --mem 100M -o signals-%j.out
trap 'echo got USR1' USR1
trap 'echo got TERM; exit 0' TERM
echo ready
while :; do sleep 600 & wait; done
END
  remote mkdir w/sub
}

by_hand() { # SCRIPT: prints the id
  within ssh -F "$SSH_CONFIG" cluster bash -l 2>/dev/null <<<"cd ~/w && sbatch $1.sh ${ARGS[*]@Q}" |
    sed -n 's/^Submitted batch job //p'
}

# Both logs of a job at the paths that Slurm recorded, without Slurm's own lines.
slurms_logs() { # ID
  local stream path
  for stream in StdOut StdErr; do
    path=$(remote scontrol show job "$1" | sed -n "s/^ *$stream=//p")
    remote cat "${path:-$previous}" | without_slurm
    previous=$path
  done
}

without_slurm() {
  grep -Ev '^(slurmstepd|\[20[0-9]{2}-)' || (($? == 1))
}

outcome() { # ID
  remote scontrol show job "$1" | grep -Eo '\b(JobState|ExitCode|Comment|WorkDir)=[^ ]*' | xargs
}

has_finished() { # ID
  [[ $(slurm_state "$1") == @(COMPLETED|FAILED|CANCELLED) ]]
}

logs_show() { # ID TEXT
  [[ $(slurms_logs "$1" 2>/dev/null) == *"$2"* ]]
}

# With `retry` the script runs under the wrapper.
compare() { # <PROFILE
  local script name id
  local -A theirs ours
  remote_write .bash_profile
  write_scripts
  mount_cluster "$FAST_POLL"
  for script in report perl signals; do
    theirs[$script]=$(by_hand $script)
    for name in $script $script-wrapped; do
      jq -n --arg script "cluster:w/$script.sh" --arg name "$name" '{$script, args: $ARGS.positional} +
        if $name | endswith("wrapped") then {retry: 1} else {} end' --args -- "${ARGS[@]}" | submit "$name"
      ours[$name]=$(job_id "$name")
    done
  done
  for id in "${theirs[signals]}" "${ours[signals]}" "${ours[signals-wrapped]}"; do
    await logs_show "$id" ready
    remote scancel --batch --signal=USR1 "$id"
    await logs_show "$id" USR1
    remote scancel "$id"
  done
  for id in "${theirs[@]}" "${ours[@]}"; do await has_finished "$id"; done

  for name in "${!ours[@]}"; do
    id=${theirs[${name%-wrapped}]}
    assert_equal "$name $(outcome "${ours[$name]}")" "$name $(outcome "$id")"
    await_output "$(slurm_state "$id")" within cat "jobs/$name/wait"
    slurms_logs "$id" >~/theirs
    within cat "jobs/$name/stdout" "jobs/$name/stderr" | without_slurm >~/ours
    test -s ~/theirs
    diff ~/theirs ~/ours || fail "$name differs from sbatch's"
  done
}

@test "scripts run as by hand under a profile that sets variables, functions and limits" {
  compare <<'END'
echo 'Welcome!'
export FROM_PROFILE=$'two\nlines' TMPDIR=/no/such/folder PATH=$HOME/bin:$PATH COUNT=${COUNT}x
export stage=mine status=mine job=mine signal=mine limit=mine host=mine
module() { echo "loaded $1"; }
export -f module
umask 027
ulimit -Sn 777
cd /tmp
END
}

@test "scripts run as by hand under a profile that steers sbatch" {
  compare <<'END'
export FROM_PROFILE=yes SBATCH_OUTPUT=$HOME/site-%j.out SBATCH_ERROR=$HOME/site-%j.err
sbatch() { command sbatch --comment=wrapped "$@"; }
export -f sbatch
END
}

@test "scripts run as by hand under a profile that exports nothing to jobs, and stumbles" {
  compare <<'END'
export FROM_PROFILE=yes SBATCH_EXPORT=NONE SBATCH_ERROR=$HOME/site-%j.err
set -u
echo "$PS1"
END
}
