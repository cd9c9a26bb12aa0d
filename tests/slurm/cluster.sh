#!/usr/bin/env bash
# A throw-away one-node Slurm on loopback: cluster.sh start|stop. Needs root and Debian's
# slurmctld, slurmd, slurm-client and munge. It refuses to run beside an existing set-up.
set -euo pipefail

# Snakemake's plugin drops SLURM_CONF, so the file has to be in its default place.
conf=/etc/slurm/slurm.conf
state=/var/tmp/multimix-slurm
mark="# Written by multimix's tests/slurm/cluster.sh, which removes it again."

fail() { echo "$*" >&2; exit 1; }

start() {
    if [ -e "$conf" ] || [ -n "${SLURM_CONF:-}" ] || pgrep -x 'slurm(ctl)?d' >/dev/null; then
        fail "Slurm is already set up here. Nothing was changed."
    fi
    mkdir -m 755 "$state"
    mkdir -p "$state"/{controller,node} "$(dirname "$conf")"
    cat >"$conf" <<CONF
$mark
ClusterName=multimix
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=3600
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(awk '/MemTotal/ {print int($2 / 1100)}' /proc/meminfo)
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
    trap stop EXIT
    mungekey --create --keyfile "$state/munge.key"
    munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
        --pid-file "$state/munged.pid" --log-file "$state/munged.log" --seed-file "$state/munged.seed"
    # The daemons listen on their host name's address, so they get "localhost" for a name.
    unshare --uts sh -c 'hostname localhost && slurmctld -c && slurmd' </dev/null >"$state/start.log" 2>&1
    for _ in $(seq 30); do
        if [ "$(sinfo --noheader --format %t)" = idle ]; then
            trap - EXIT
            return
        fi
        sleep 1
    done
    fail "Slurm did not come up: $(tail -n 5 "$state"/*.log)"
}

stop() {
    [ "$(head -n 1 "$conf" 2>/dev/null)" = "$mark" ] || fail "This script has no Slurm running here."
    timeout 10 scancel --partition main || true
    for daemon in slurmd slurmctld munged; do
        pid=$(cat "$state/$daemon.pid" 2>/dev/null) || continue
        [ "$(ps -o comm= -p "$pid")" = "$daemon" ] || continue
        kill "$pid"
        timeout 10 tail --pid "$pid" -f /dev/null || true
    done
    rm -rf "$state" "$conf"
}

case "${1:-}" in
    start | stop) "$1" ;;
    *) fail "usage: $0 start|stop" ;;
esac
