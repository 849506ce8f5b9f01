# The cluster's /etc. A part of `cluster`.
# shellcheck shell=bash disable=SC2154

configure_system() {
  mkdir -p "$root"/{etc,srv/{home,wrappers},run/{munge,sshd}}
  install -d -m 1777 "$root/tmp" "$root/srv/scratch"
  # Copied with nobody's rights, so that none of the machine's secrets come along.
  setpriv --reuid 65534 --regid 65534 --clear-groups tar -C /etc -c --ignore-failed-read --warning=none \
    --exclude={./slurm,./munge,./ssh,./profile.d,./hosts,./nologin} . | tar -C "$root/etc" -x
  mkdir "$root"/etc/{slurm,ssh,profile.d}
  sed -i "/^demo:/d; /:x:$first_uid:/d" "$root"/etc/{passwd,group}
  install -m 600 /dev/null "$root/etc/shadow"
  printf '127.0.0.1 %s\n' localhost login "${nodes[@]}" m1 >"$root/etc/hosts"
  printf '%s: files\n' passwd group shadow hosts services protocols >"$root/etc/nsswitch.conf"
  cat >"$root/etc/profile.d/slurm.sh" <<END
export SLURM_CONF=/etc/slurm/slurm.conf PATH="/srv/wrappers/\$USER:$prefix/bin:\$PATH"
END
}

slurm_year() {
  "$prefix/sbin/slurmd" -V | sed 's/.* //; s/\..*//'
}

configure_accounting() {
  cat >>"$root/etc/slurm/slurm.conf" <<END
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStorageTRES=gres/gpu
END
  (($(slurm_year) < 21)) || echo AccountingStoreFlags=job_comment,job_script >>"$root/etc/slurm/slurm.conf"
  install -m 600 /dev/stdin "$root/etc/slurm/slurmdbd.conf" <<END
SlurmUser=root
DbdHost=localhost
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
END
}

configure_slurm() { # LINE...
  local etc=$root/etc/slurm
  head -c 256 /dev/urandom | install -m 600 /dev/stdin "$etc/munge.key"
  cat >"$etc/slurm.conf" <<END
ClusterName=test
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/%n
SlurmdPidFile=/run/%n.pid
MailProg=/bin/true
MpiDefault=none
ReturnToService=2

# Cgroups only track processes. The plugins that confine them would need the machine's limiting controllers.
ProctrackType=proctrack/$([[ $cgroup ]] && echo cgroup || echo linuxproc)
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill

# Jobs start at once, die soon, and wait only cred_expire seconds after a requeue.
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=2
KillWait=2
AuthInfo=cred_expire=8
MessageTimeout=20

SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=512
EnforcePartLimits=ALL
GresTypes=gpu

# The nodes claim far more than the machine has, so that tests side by side never wait for each other.
SlurmdParameters=config_overrides
NodeName=n[1-2] Port=[7001-7002] CPUs=64 RealMemory=512000
NodeName=n[3-4] Port=[7003-7004] CPUs=64 RealMemory=512000 Gres=gpu:h200:8
PartitionName=cpu Nodes=n[1-4] MaxTime=2-00:00:00 Default=YES
PartitionName=gpu Nodes=n[3-4] MaxTime=04:00:00
END
  echo 'NodeName=n[3-4] Name=gpu Type=h200 File=/var/spool/gpu[0-7]' >"$etc/gres.conf"
  # Slurm 22.05 does not know the value `disabled`. It loads the plugin in any case, and leaves it unused.
  if (($(slurm_year) < 21)); then
    touch "$etc/cgroup.conf"
  elif [[ $cgroup ]] || (($(slurm_year) < 23)); then
    echo CgroupPlugin=cgroup/v1 >"$etc/cgroup.conf"
  else
    echo CgroupPlugin=disabled >"$etc/cgroup.conf"
  fi
  [[ ! $accounting ]] || configure_accounting
  configure_site
  printf '%s\n' "$@" >>"$etc/slurm.conf"
}

configure_ssh() {
  ssh-keygen -q -t ed25519 -N '' -C '' -f "$root/etc/ssh/host_key"
  ssh-keygen -q -t ed25519 -N '' -C '' -f "$root/etc/ssh/client_key"
  cp "$root/etc/ssh/host_key.pub" "$dir"
}

# sshd takes the first value it finds for a keyword; only host keys add up, and Match blocks must come last.
configure_sshd() { # NAME LINE...
  local file=$root/etc/ssh/$1.conf given
  given=$(printf '%s\n' "${@:2}")
  {
    sed '/^Match /,$d' <<<"$given"
    grep -q '^HostKey ' <<<"$given" || echo 'HostKey /etc/ssh/host_key'
    cat <<END
AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/client_key.pub
PermitRootLogin no
PasswordAuthentication no
KbdInteractiveAuthentication no
StrictModes no
PrintLastLog no
KexAlgorithms -sntrup*
SetEnv SLURM_CONF=/etc/slurm/slurm.conf PATH=$prefix/bin:/usr/bin:/bin
Subsystem sftp internal-sftp
END
    sed -n '/^Match /,$p' <<<"$given"
  } >"$file"
  inside /usr/sbin/sshd -t -f "/etc/ssh/$1.conf"
}
