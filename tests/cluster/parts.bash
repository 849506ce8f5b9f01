# Starting and stopping the cluster's daemons. A part of `cluster`.
# shellcheck shell=bash disable=SC2154

small_database=(--innodb-buffer-pool-size=64M --innodb-log-file-size=8M --innodb-use-native-aio=0)

spawn() { # PART COMMAND...
  inside setsid -f sh -c 'echo $$ >"/run/$0.part" && exec "$@"' "$@" </dev/null 2>>"$dir/log/$1.log" 3>&- 4>&-
}

start_sshd() { # NAME; it gets the port it had before
  local port=0
  [[ -f $root/etc/ssh/$1.conf ]] || die "there is no part named $1"
  [[ ! -s $dir/ports/$1 ]] || port=$(<"$dir/ports/$1")
  spawn "$1" "$dir/bin/door" /run/outside "$port" /usr/sbin/sshd -i -f "/etc/ssh/$1.conf" -E "$dir/log/$1.log" \
    >"$dir/ports/$1"
  await "$1" test -s "$dir/ports/$1"
}

# Each has its own munged: a shared one takes a step's credential on its second node for a replay.
start_node() { # NAME
  local confined=()
  [[ ! $cgroup ]] || confined=("$dir/bin/cgroup" enter "$cgroup" "$1")
  spawn "$1" "${confined[@]}" unshare --uts --mount --propagation slave sh -ec '
    hostname "$0"
    [ "$0" != m1 ] || mount --bind /etc/slurm-two /etc/slurm
    mount -t tmpfs -o mode=755 munge /run/munge
    munged --foreground --force --key-file=/etc/slurm/munge.key --seed-file=/run/munge/seed &
    until [ -S /run/munge/munge.socket.2 ]; do sleep 0.1; done
    exec slurmd -D -N "$0"' "$1"
}

start() {
  ! has_crashed "$1" || rm "$root/run/$1.part"
  [[ ! -e $root/run/$1.part ]] || return 0
  case $1 in
    munged)
      spawn munged munged --foreground --force --key-file=/etc/slurm/munge.key --seed-file=/run/munge/seed
      await munged test -S "$root/run/munge/munge.socket.2"
      ;;
    mariadb)
      spawn mariadb mariadbd --no-defaults --user=root --datadir=/var/spool/db --socket=/var/spool/db/socket \
        --bind-address=127.0.0.1 --skip-grant-tables --innodb-lock-wait-timeout=900 "${small_database[@]}"
      await mariadb inside test -S /var/spool/db/socket
      ;;
    slurmdbd)
      spawn slurmdbd slurmdbd -D
      await slurmdbd listening 6819
      ;;
    slurmctld)
      spawn slurmctld slurmctld -D -i
      await slurmctld listening 6817
      await slurmctld inside sinfo
      ;;
    two)
      spawn two unshare --mount sh -ec 'mount --bind /etc/slurm-two /etc/slurm && exec slurmctld -D -i'
      await two listening 6827
      await two inside sinfo -M two
      ;;
    n[1-4] | m1) start_node "$1" ;;
    *) start_sshd "$1" ;;
  esac >>"$dir/log/$1.log"
  await "$1" test -s "$root/run/$1.part"
}

has_crashed() { # PART
  [[ -s $root/run/$1.part ]] && running && [[ ! -e /proc/$init/root/proc/$(<"$root/run/$1.part") ]]
}

listening() {
  [[ $(inside ss -Hltn "sport = $1") ]]
}

signal() { # PART SIGNAL; its descendants get it too, so stopping an sshd cuts its sessions
  [[ -s $root/run/$1.part ]] || die "$1 is not running"
  inside sh -c '
    family() { echo "$1"; for child in $(pgrep -P "$1"); do family "$child"; done; }
    kill -s "$2" $(family "$1") 2>/dev/null || :' - "$(<"$root/run/$1.part")" "$2"
}

stop() {
  [[ -s $root/run/$1.part ]] || return 0
  signal "$1" TERM
  signal "$1" CONT
  await "$1 to end" inside test ! -e "/proc/$(<"$root/run/$1.part")"
  rm "$root/run/$1.part"
}
