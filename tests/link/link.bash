# What the link's bats files share. drive.c lists the steps.
# shellcheck shell=bash disable=SC2034,SC2154

load ../harness/harness

DRIVE=$BUILD_DIR/tests/link/link-drive
KEY=$SANDBOX/ssh/id_ed25519
KNOWN=$SANDBOX/ssh/known_hosts

drive() { # [OPTION...] HOSTS STEP...: sets `output`
  output=$(within "$DRIVE" -k "$LINK" -F "$SSH_CONFIG" "$@" 2>&1 3>&-) || fail "the driver failed: $output"
}

said() { # PART...
  local part
  for part; do assert_contains "$output" "$part" || return; done
}

logs_in() { # KIND [OPTION...] HOST
  drive "${@:2}" info 'run=sinfo -h -p gpu -o %P'
  said "up ${*: -1} $1 #1" "user $CLUSTER_USER, Slurm 2" 'status 0: gpu'
}

is_refused() { # HOST WORDS
  drive "$1" info run=true
  said "refused $1" "error: $1: " "$2" EHOSTUNREACH
}

configure() { # LINE...: ahead of all other client settings
  { printf '%s\n' 'Host *' "$@" && cat "$SSH_CONFIG"; } >"$SSH_CONFIG.new"
  mv "$SSH_CONFIG.new" "$SSH_CONFIG"
}

make_key() { # PATH TYPE [PASSPHRASE]
  rm -f "$1" "$1.pub"
  ssh-keygen -q -t "$2" -N "${3:-}" -f "$1"
}

authorize() { # <LINES
  remote_write .ssh/authorized_keys
}

logins_at() { # NAME of a further sshd: how many connections have tried
  as_root grep -cE '^(Accepted|(Connection (closed|reset) by|Disconnect(ed from|ing)) authenticating)' \
    "$CLUSTER_DIR/log/$CLUSTER_USER-$1.log"
}

# An sshd that wants the key and then, through PAM, the word "sesame".
start_second_factor() {
  # shellcheck disable=SC2016
  local hash='$5$slurmfs$jLEVUgs9hr6YNQEnOqaCNKu7OnYv4ZOh8XMiSA9Au93'
  as_root flock "$CLUSTER_DIR/root" sed -i "s|^$CLUSTER_USER:\*:|$CLUSTER_USER:$hash:|" "$CLUSTER_DIR/root/etc/shadow"
  start_sshd factor 'UsePAM yes' 'KbdInteractiveAuthentication yes' 'Banner /etc/issue.net' \
    'AuthenticationMethods publickey,keyboard-interactive' "$@"
  configure 'BatchMode no'
}

answer_with() { # WORD: through SSH_ASKPASS; the questions are listed in ~/asked
  printf '#!/bin/sh\necho "$1" | tail -n 1 >>%s/asked\necho %s\n' "$HOME" "$1" >"$HOME/askpass"
  chmod +x "$HOME/askpass"
  export SSH_ASKPASS=$HOME/askpass SSH_ASKPASS_REQUIRE=force
}

no_ssh_is_left() {
  refute pgrep -u "$UID" -x ssh -r R,S,D,T
}
