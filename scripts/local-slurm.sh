#!/usr/bin/env bash
# A one-node Slurm for trying `--executor slurm`. It needs Debian's slurm-wlm and munge, listens
# on loopback only, and keeps everything in FOLDER.
#
#   eval "$(scripts/local-slurm.sh start FOLDER)"     sets SLURM_CONF
#   scripts/local-slurm.sh stop FOLDER
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ $# != 2 || ! $1 =~ ^(start|stop)$ ]]; then
    echo "usage: $0 start|stop FOLDER" >&2
    exit 2
fi
folder=$(realpath -m "$2")
port=${SLURM_LOCAL_PORT:-16817}
export SLURM_CONF=$folder/slurm.conf

# Tries a command for half a minute.
await() {
    for _ in {1..150}; do
        "$@" && return
        sleep 0.2
    done
    return 1
}
is_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }
has_no_jobs() { [[ -z $(squeue --noheader) ]]; }
# The command line is checked, as a pid file may outlive its process.
is_running() { grep -qsaF "$folder" "/proc/$(cat "$folder/$1.pid" 2>/dev/null || echo none)/cmdline"; }
has_ended() { ! is_running "$1"; }

stop() {
    if is_running slurmctld; then
        scancel --partition=local || true
        await has_no_jobs || true
    fi
    for daemon in slurmd slurmctld munged; do
        if is_running $daemon; then
            kill "$(cat "$folder/$daemon.pid")"
            await has_ended $daemon
        fi
    done
}

start() {
    if is_running munged; then
        echo "a cluster is running in $folder already" >&2
        exit 2
    fi
    mkdir -p "$folder/state" "$folder/spool"
    [[ -f $folder/munge.key ]] || mungekey --create --keyfile="$folder/munge.key"
    cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(getconf _NPROCESSORS_ONLN) RealMemory=$(free -m | awk '/^Mem/ {print $2}')
PartitionName=local Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF
    trap 'echo "Slurm did not start; see the logs in $folder" >&2; stop' EXIT
    munged --socket="$folder/munge.socket" --key-file="$folder/munge.key" \
        --pid-file="$folder/munged.pid" --log-file="$folder/munged.log" \
        --seed-file="$folder/munged.seed" >&2
    slurmctld -c -f "$SLURM_CONF" >&2
    slurmd -N localhost -f "$SLURM_CONF" >&2
    await is_idle
    trap - EXIT
    printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"
}

"$1"
