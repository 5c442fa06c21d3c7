#!/bin/bash
# Run a command on a Slurm of two nodes. Start it in namespaces of its own, which have no uplink.
set -eu
here=$PWD/slurm
mkdir -p "$here"/{state,n1,n2}

# Slurm's resolver and Open MPI both want an interface besides the loopback.
ip link set lo up
ip link add v0 type veth peer name v1
ip address add 10.9.0.1/24 dev v0
ip link set v0 up
ip link set v1 up
hostname n1
printf '127.0.0.1 localhost\n10.9.0.1 n1 n2\n' > "$here/hosts"
mount --bind "$here/hosts" /etc/hosts

export SLURM_CONF=$here/slurm.conf
echo CgroupPlugin=cgroup/v1 > "$here/cgroup.conf"
cat > "$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=n1
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation=$here/state
SlurmctldPidFile=$here/control.pid
SlurmdPidFile=$here/%n.pid
SlurmdSpoolDir=$here/%n
TmpFS=$here/%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=n1 Port=17001 CPUs=2
NodeName=n2 Port=17002 CPUs=2
PartitionName=all Nodes=n1,n2 Default=YES
END
slurmctld -D > "$here/control.log" 2>&1 &
slurmd -D -N n1 > "$here/n1.log" 2>&1 &
unshare --uts sh -c 'hostname n2 && exec slurmd -D -N n2' > "$here/n2.log" 2>&1 &
until [ "$(sinfo --noheader --states=idle --format=%D 2> /dev/null)" = 2 ]; do sleep 0.1; done
"$@"
