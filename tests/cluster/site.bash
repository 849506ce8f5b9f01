# What `cluster up --site FEATURE` adds, as some real sites have it. A part of `cluster`.
# shellcheck shell=bash disable=SC2154

site_features=(linuxproc large_arrays two_clusters federation qos job_submit private_data rate_limit)

has() { # FEATURE
  [[ " ${site[*]} " == *" $1 "* ]]
}

# 77 is the status by which test drivers know a skipped test.
unavailable() {
  echo "cluster: not available here: $*" >&2
  exit 77
}

check_site() {
  local feature version
  for feature in "${site[@]}"; do
    [[ " ${site_features[*]} " == *" $feature "* ]] || die "there is no site feature $feature; choose from: ${site_features[*]}"
  done
  ! has federation || site+=(two_clusters)
  if has two_clusters || has qos; then
    [[ $accounting ]] || die "${site[*]} cannot do without accounting"
  fi
  version=$("$prefix/sbin/slurmd" -V)
  version=${version##* }
  ! has rate_limit || ((${version%%.*} >= 23)) || unavailable "rate limiting needs Slurm 23.02, and this is $version"
  ! has job_submit || [[ $(find "$prefix"/lib*/{,*/}slurm* -name job_submit_lua.so 2>/dev/null) ]] ||
    unavailable "the Slurm in $prefix was built without Lua"
}

configure_site() {
  local etc=$root/etc/slurm
  {
    ! has large_arrays || printf '%s\n' MaxArraySize=100001 MaxJobCount=200000
    ! has qos || echo AccountingStorageEnforce=limits,qos
    ! has rate_limit || echo SlurmctldParameters=rl_enable
    if has job_submit; then
      echo JobSubmitPlugins=lua
      install -m 644 "$here/job_submit.lua" "$etc"
    fi
    if has private_data; then
      echo PrivateData=accounts,events,jobs,nodes,reservations,usage,users
      [[ ! $accounting ]] || echo PrivateData=accounts,events,jobs,reservations,usage,users >>"$etc/slurmdbd.conf"
    fi
  } >>"$etc/slurm.conf"
}

# The daemons of `two` see this folder as /etc/slurm, so that its jobs talk to it without being told to.
configure_second_cluster() {
  cp -a "$root/etc/slurm" "$root/etc/slurm-two"
  sed -i '/^NodeName=/d' "$root/etc/slurm-two/gres.conf"
  sed -Ei '/^(ClusterName|StateSaveLocation|NodeName|PartitionName)=/d' "$root/etc/slurm-two/slurm.conf"
  cat >>"$root/etc/slurm-two/slurm.conf" <<END
ClusterName=two
SlurmctldPort=6827
SlurmctldPidFile=/run/two.pid
StateSaveLocation=/var/spool/two
NodeName=m1 Port=7005 CPUs=64 RealMemory=512000
PartitionName=far Nodes=m1 MaxTime=2-00:00:00 Default=YES
END
}

second_is_idle() {
  [[ $(inside sinfo -M two -h -t idle -o %N) == *m1* ]]
}

# Controllers that start as members of a federation never reach a sibling that registers after them.
federate() {
  inside sacctmgr -i add federation both clusters=test,two >/dev/null
  inside sacctmgr -i modify cluster two set features=far >/dev/null
  await 'the federation' is_federated
}

# Each controller must have reached the other, or a job is offered to one cluster only.
is_federated() {
  local name
  for name in test two; do
    [[ $(inside scontrol -M "$name" show federation) == *PersistConnSend/Recv:Yes/Yes*Synced:Yes* ]] || return
  done
}
