#!/bin/sh
# topics nodes|accounts|queue
f=$(printf '\037') r=$(printf '\036')
case $1 in
nodes)
  for name in $(env | sed -n 's/^\(SINFO_[A-Z_]*\)=.*/\1/p'); do unset "$name"; done
  sinfo -h -N -O "NodeList:$f,Partition:$f,Available:$f,Time:$f,StateLong:$f,CPUsState:$f,Memory:$f,AllocMem:$f,\
Gres:$f,GresUsed:$f,Features:$f,Reason:$r"
  ;;
accounts)
  me=$(id -un)
  config=$(scontrol show config) || exit
  printf '%s\n' "$config" | grep -q '^AccountingStorageType.*slurmdbd' || exit 0
  cluster=$(printf '%s\n' "$config" | sed -n 's/^ClusterName *= *//p')
  rows=$(sacctmgr -n -P show associations user="$me" cluster="$cluster" \
    format=Account,Partition,QOS,DefaultQOS,MaxJobs,MaxSubmitJobs,MaxWall,MaxTRES,GrpTRES) || exit
  sacctmgr -n -P show user "$me" cluster="$cluster" format=DefaultAccount | sed 's/^/default|/'
  sshare ${SLURM_CLUSTERS:+"--clusters=$SLURM_CLUSTERS"} -n -P -U -o Account,FairShare 2>/dev/null | sed 's/^ */share|/'
  sacctmgr -n -P show qos format=Name,MaxJobsPU,MaxSubmitPU,MaxWall,MaxTRESPU,MaxTRES,GrpTRES,GrpTRESMins 2>/dev/null | sed 's/^/qos|/'
  squeue --all -h -r -u "$me" -O 'QOS:|,State:|,tres-alloc:' 2>/dev/null | awk '{ n[$0]++ } END { for (row in n) print "jobs|" n[row] "|" row }'
  scontrol show assoc_mgr flags=qos 2>/dev/null |
    awk '/^QOS=/ { qos = substr($1, 5); sub(/\([0-9]*\)$/, "", qos) } /^    GrpTRES(Mins)?=/ { sub(/=/, "|", $1); print "group|" qos "|" $1 }'
  printf '%s\n' "$rows" | sed 's/^/account|/'
  ;;
queue)
  squeue --all -h -O "JobArrayID:$f,UserName:$f,Account:$f,Partition:$f,State:$f,TimeUsed:$f,TimeLimit:$f,NumNodes:$f,\
NumCPUs:$f,tres-alloc:$f,NodeList:$f,Reason:$f,Name:$r"
  ;;
esac
