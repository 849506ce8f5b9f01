load ../harness/harness

DATA=$TOP/fs/command/data

run_main_job() { # NAME
  await within mkdir "$MNT/jobs/$1"
  submit "$1" <<<'command: echo hello; sleep 600'
  await_output hello within cat "$MNT/jobs/$1/stdout"
  id=$(job_id "$1")
  within rm -r "$MNT/jobs/$1"
  await_output CANCELLED slurm_state "$id"
  within fusermount3 -u "$MNT"
  await refute pgrep --ns $$ --nslist mnt -x -r R,S,D slurmfs
}

@test "the completions, the man page and the manual know every flag and option" {
  flags=$(slurmfs --help | grep -oE -e '--[a-z]+' | sort -u | cut -c3-)
  options=$(slurmfs -o none 2>&1 | sed 's/.*there are //; s/,//g')
  assert_contains "$flags $options" poll_floor
  for file in "$DATA"/slurmfs.{bash,zsh,fish} "$TOP"/docs/{man/slurmfs.1,command.md}; do
    for word in $flags $options; do
      grep -qw "$word" "$file" || fail "$file lacks $word"
    done
  done

  echo 'servers: {snellius: {}}' >~/.cluster.yaml
  complete_bash() {
    bash -c '. "$0"; COMP_WORDS=(slurmfs "$@") COMP_CWORD=$#; _slurmfs slurmfs "${@: -1}" "${COMP_WORDS[-2]}"
      echo "${COMPREPLY[*]}"' "$DATA/slurmfs.bash" "$@"
  }
  assert_equal "$(complete_bash --check sn) $(complete_bash -o ro,poll_)" 'snellius ro,poll_floor='
  assert_contains "$(fish -c "source $DATA/slurmfs.fish; complete -C 'slurmfs sn'")" snellius
  zsh -n "$DATA/slurmfs.zsh"
}

@test "the systemd unit's command says when the mount answers, and unmounts when it is stopped" {
  read -ra start < <(sed -n "s|^ExecStart=@BINDIR@/slurmfs||; T; s|%h/slurmfs/%i|$MNT|; s|%i|cluster|p" "$DATA/slurmfs@.service")
  socat -u "UNIX-RECV:$HOME/notify" - >~/told 3>&- &
  await test -S ~/notify
  NOTIFY_SOCKET=~/notify slurmfs -F "$SSH_CONFIG" "${start[@]}" 3>&- &
  service=$!
  await grep -q READY=1 ~/told
  within grep -q connected "$MNT/connection"
  kill "$service"
  wait "$service"
  refute is_mounted
}

# The package is unpacked over /usr in this test's own namespace, so the machine stays as it is.
# bats test_tags=slow,link:openssh
@test "built from a clone, the packages and meson's install run a job for an ordinary user" {
  [[ -e $TOP/.git ]] || skip "it needs a checkout with git's data"
  export CCACHE_DISABLE=1 # where there is one, meson would use a cache that this user may not write
  git config --global safe.directory '*'
  git clone -q "file://$TOP" ~/clone
  cd ~/clone
  ./dev package native
  commit=$(git rev-parse --short HEAD)
  assert_matches "$(dpkg-deb --field build/*.deb Depends)" '^libc6 \(>= 2\.[0-9]+\), fuse3, openssh-client$'
  assert_contains "$(rpm -qlp build/*.rpm)" /usr/lib/slurmfs/libfuse3.so
  dpkg-deb --extract build/*.deb ~/root
  meson install -C build-package-native --no-rebuild --quiet --destdir ~/installed
  tar -xf build/*.tar.gz
  mkdir ~/dotfiles ~/'my programs' && ln -s ~/dotfiles ~/'my programs/share'
  env ./slurmfs-*/install ~/'my programs'
  cd
  rm -rf clone

  within installed/usr/bin/slurmfs -F "$SSH_CONFIG" cluster "$MNT"
  run_main_job installed
  assert_matches "$(my\ programs/bin/slurmfs --version)" "^slurmfs [0-9.]+ \($commit\)$"
  assert_contains "$(ldd my\ programs/bin/slurmfs)" 'my programs/bin/../lib/slurmfs/libglib'
  grep -qF "ExecStart=\"$HOME/my programs/bin/slurmfs\" " my\ programs/share/systemd/user/slurmfs@.service
  within my\ programs/bin/slurmfs -F "$SSH_CONFIG" cluster "$MNT"
  run_main_job from-tarball

  mv root/sbin root/usr/
  ls root/usr/share/{man/man1/slurmfs.1.gz,man/man5/slurmfs.5.gz,bash-completion/completions/slurmfs,zsh/vendor-completions/_slurmfs}
  grep -q '^ExecStart=/usr/bin/slurmfs ' root/usr/lib/systemd/user/slurmfs@.service
  as_root mount -t overlay package -o "lowerdir=$HOME/root/usr:/usr" /usr
  echo "cluster $MNT fuse.slurmfs noauto,user,_netdev,setuid=$USER,ssh_config=$SSH_CONFIG,poll=1 0 0" >fstab
  as_root mount --bind fstab /etc/fstab
  within mount "$MNT"
  run_main_job by-user
  as_root timeout "$PATIENCE" mount "$MNT"
  run_main_job by-root
}
