#!/usr/bin/env bash
# Start a one-node SLURM and run a command against it. Call this as root, under
#   unshare --net --uts --mount --pid --fork --mount-proc
# so that nothing is seen from outside and all ends with the command. The node's GPU is /dev/null.
set -euo pipefail
state=$1
shift
hostname localhost
ip link set lo up
ip address add 10.0.0.1/32 dev lo # SLURM resolves no name on a machine that has only 127.0.0.1
mkdir -p "$state"/{etc,controller,node}
mount --bind "$state/etc" /etc/slurm
mount -t tmpfs tmpfs /run
mkdir /run/munge

head -c 128 /dev/urandom >"$state/key"
munged --force --key-file "$state/key" --log-file "$state/munged.log" --seed-file "$state/seed"
echo "Name=gpu Type=h100 File=/dev/null" >/etc/slurm/gres.conf
cat >/etc/slurm/slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
SlurmdParameters=config_overrides
JobCompType=jobcomp/filetxt
JobCompLoc=$state/jobs.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
MinJobAge=3600
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=32 RealMemory=500000 Gres=gpu:h100:1
PartitionName=main Nodes=localhost Default=YES
END
slurmctld
slurmd
timeout 60 bash -c 'until sinfo -h -o %t 2>/dev/null | grep -qx idle; do sleep 0.5; done'

status=0
"$@" || status=$?
scontrol --oneliner show jobs >"$state/jobs.txt"
exit $status
