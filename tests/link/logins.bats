# shellcheck disable=SC2016,SC2154
load link

@test "plain keys use libssh2, and an RSA key logs in with any version of it" {
  logs_in libssh2 cluster
  make_key "$KEY" ecdsa
  authorize <"$KEY.pub"
  # libssh2 1.10 leaks two numbers when it reads such a key.
  ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 logs_in libssh2 cluster
  make_key "$HOME/rsa" rsa
  authorize <"$HOME/rsa.pub"
  rm "$KEY" "$KEY.pub"
  drive -i "$HOME/rsa" cluster info
  assert_matches "$output" '^up cluster (libssh2|openssh #1 \(libssh2 before 1.11 cannot use an RSA key)'
}

@test "an encrypted key is asked for once, or taken from among the many that an agent holds" {
  make_key "$KEY" ed25519 sesame
  authorize <"$KEY.pub"
  is_refused cluster 'Permission denied'
  LINK=libssh2 is_refused cluster 'has a passphrase'
  configure 'BatchMode no'
  answer_with sesame
  logs_in openssh cluster
  assert_equal "$(wc -l <~/asked)" 1

  eval "$(ssh-agent 3>&-)"
  for i in {1..9}; do make_key "$HOME/other$i" ed25519; done
  ssh-add -q "$HOME"/other? "$KEY"
  configure 'IdentitiesOnly no'
  logs_in libssh2 cluster
}

@test "user and host certificates log in through OpenSSH" {
  make_key ~/authority ed25519
  make_key "$KEY" ed25519
  ssh-keygen -q -s ~/authority -I me -n "$CLUSTER_USER" "$KEY.pub"
  echo "cert-authority $(<~/authority.pub)" | authorize
  logs_in openssh cluster
  said 'cannot use a certificate'

  cp "$CLUSTER_DIR/host_key.pub" ~/host.pub
  ssh-keygen -q -s ~/authority -I login -h ~/host.pub
  remote_write host-cert.pub <~/host-cert.pub
  start_sshd signed "HostCertificate $REMOTE_HOME/host-cert.pub"
  echo "@cert-authority * $(<~/authority.pub)" >"$KNOWN"
  logs_in openssh cluster-signed
  said 'host certificate'
}

@test "ProxyJump works, and a jump host's refusal is final" {
  start_sshd inner
  printf 'Host cluster-inner\n  ProxyJump cluster\n' >>"$SSH_CONFIG"
  logs_in openssh cluster-inner
  said ProxyJump
  LINK=libssh2 is_refused cluster-inner 'libssh2 cannot honour ProxyJump'
  said 'link=auto'
  make_key "$KEY" ed25519
  is_refused cluster-inner 'Permission denied'
}

@test "a live ControlMaster is used without a new login, and is left running" {
  start_sshd shared
  configure "ControlPath $XDG_RUNTIME_DIR/%C"
  ssh -F "$SSH_CONFIG" -MNf cluster-shared 3>&-
  drive cluster-shared info 'ssh=echo beside'
  said 'openssh #1 (your ControlMaster' beside
  assert_equal "$(logins_at shared)" 1
  ssh -F "$SSH_CONFIG" -O exit cluster-shared
  logs_in openssh cluster-shared
}

@test "a second factor is asked once on the terminal, and the link outlives that terminal and its Ctrl-C" {
  start_second_factor
  cd
  cat >session <<END
env --default-signal "$DRIVE" -I -F "$SSH_CONFIG" cluster-factor await=up detach 'here=touch up' \\
  'here=until [ -e closed ]; do sleep 0.1; done' 'files=echo lane' 'ssh=echo beside' reconnect info >result 2>&1 &
exec sleep 100
END
  {
    await grep -q Password: screen
    echo sesame
    await test -e up
    printf '\003'
  } | within script -qfc 'sh session' screen 3>&- || :
  touch closed
  await grep -q ^user result
  output=$(<result)
  said 'status 0: lane' beside 'up cluster-factor openssh #2'
  assert_equal "$(grep -c Password: screen)" 1
  assert_contains "$(<screen)" "$(head -n 1 /etc/issue.net)"
  await no_ssh_is_left
}

@test "after a lost second factor it stops trying, and the login command resumes" {
  start_second_factor
  answer_with sesame
  drive cluster-factor 'run=kill $PPID' await=refused info 'here=wc -l <~/asked' login reconnect info 'ssh=echo beside'
  said 'slurmfs --login' $'MOUNTPOINT`\n1\n' 'up cluster-factor openssh #2' beside
  assert_equal "$(wc -l <~/asked)" 2
  await no_ssh_is_left
}

@test "a password works, and a wrong one is a refusal" {
  start_second_factor
  start_sshd password 'PasswordAuthentication yes' 'PubkeyAuthentication no'
  answer_with sesame
  logs_in openssh cluster-password
  answer_with wrong
  is_refused cluster-password 'the login was refused'
}

# bats test_tags=ssh_links
@test "a refused key is tried once" {
  start_sshd strict
  make_key "$KEY" ed25519
  drive cluster-strict info idle=1000 info
  said 'refused cluster-strict' 'the login was refused' 'remedy: check the user name and key'
  await_output 1 logins_at strict
}

@test "an unknown host is refused unless the user accepts it" {
  : >"$KNOWN"
  is_refused cluster 'host key is not known'
  LINK=libssh2 is_refused cluster 'host key is not known'
  configure 'BatchMode no' 'HashKnownHosts yes'
  answer_with no
  is_refused cluster 'not accepted'
  answer_with yes
  logs_in openssh cluster
  grep -q '^|1|' "$KNOWN"
  logs_in libssh2 cluster
}

# bats test_tags=ssh_links
@test "host keys are judged as ssh judges them: patterns, several types, changed and revoked" {
  key=$(<"$CLUSTER_DIR/host_key.pub")
  remote ssh-keygen -q -t ecdsa -N '' -f second_key
  start_sshd keys "HostKey $REMOTE_HOME/second_key" 'HostKey /etc/ssh/host_key'
  KNOWN="$HOME/known hosts"
  configure "UserKnownHostsFile /dev/null \"$KNOWN\""
  printf '%s\n' 'not a line' "[127.0.0.?]:* $key" >"$KNOWN"
  logs_in "$LINK" cluster-keys
  echo "* $(remote cat second_key.pub)" >"$KNOWN"
  logs_in "$LINK" cluster-keys

  printf '%s\n' "* $key" "@revoked * $key" >"$KNOWN"
  is_refused cluster-keys 'host key is revoked'
  make_key ~/old ed25519
  echo "* $(<~/old.pub)" >"$KNOWN"
  is_refused cluster-keys 'host key has changed'
  LINK=auto is_refused cluster-keys 'host key has changed'
  assert_equal "$(logins_at keys)" 2
}

@test "a server that libssh2 cannot talk to is reached through OpenSSH" {
  start_sshd modern 'MACs umac-128-etm@openssh.com' 'Ciphers aes128-ctr'
  logs_in openssh cluster-modern
  LINK=libssh2 is_refused cluster-modern 'could not agree'
}

# bats test_tags=ssh_links
@test "with MaxSessions 1, one lane serves for both" {
  start_sshd single 'MaxSessions 1'
  drive cluster-single 'slow=echo slow' 'files=echo files' 'run=echo slurm'
  said 'status 0: slow' 'status 0: files' 'status 0: slurm'
  assert_equal "$(logins_at single)" 1
  drive cluster-single info 'ssh=echo beside'
  said beside
}

# bats test_tags=ssh_links
@test "bash, zsh, tcsh and fish give their login's Slurm and variables, however noisy they are" {
  start_sshd bare 'SetEnv PATH=/nowhere:/usr/bin:/bin' 'Banner /etc/issue.net'
  configure 'RequestTTY force' 'RemoteCommand tmux'
  noise='echo hello; /bin/sh -c "echo oops >&2; printf unfinished"'
  path=/srv/wrappers/$CLUSTER_USER:$SLURM_PREFIX/bin:/usr/bin:/bin conf=/etc/slurm/slurm.conf
  wrap sinfo <<<'echo wrapped >&2; exec "$REAL" "$@"'
  for file in .bashrc .zshenv .tcshrc; do remote_write "$file" <<<"$noise"; done
  remote_write .bash_profile <<<"$noise; export SITE=bash TMOUT=1; umask 027; exec zsh"
  remote_write .zprofile <<<"export SITE=zsh PATH=$path SLURM_CONF=$conf; umask 027"
  remote_write .login <<<"setenv SITE tcsh; setenv PATH $path; setenv SLURM_CONF $conf; umask 027"
  remote_write .config/fish/config.fish <<<"$noise; if status is-login; export SITE=fish PATH=$path SLURM_CONF=$conf; umask 027; end"
  for shell in bash zsh tcsh fish; do
    login_shell "$(command -v "$shell")"
    drive cluster-bare 'run=echo $SITE $(umask) $(sinfo -h -p gpu -o %P 2>&1)'
    assert_equal "$output" "status 0: $shell 0027 wrapped gpu"
  done
}

@test "a job gets the login's variables and exported functions" {
  remote_write .profile <<<'module() { echo "loaded $1"; }; export -f module; export SBATCH_JOB_NAME=site'
  drive cluster "run=printf '#!/bin/bash\nmodule \$SLURM_JOB_NAME\n' | sbatch -Q -o out"
  await_output 'loaded site' remote cat out
}

@test "a bad host, configuration or shell gives one line that names the cause" {
  for host in -oProxyCommand=true me@-x 'two words' me@; do
    drive -- "$host" info
    said 'refused ' 'not a host name'
  done
  remote_write .bashrc <<<'exec 2>/dev/null'
  drive -t 3000 cluster info
  said 'down ' 'redirects its error output'
  remote_write .bashrc <<<'echo Closed for maintenance; exit 1'
  drive cluster info
  said 'down ' 'the login gave no shell: Closed for maintenance'
  configure 'Colour blue'
  is_refused cluster 'Bad configuration option: colour'
}
