#!/usr/bin/env bash
# Runs a study on every node of a Slurm job. Three minutes before the time limit it checkpoints and requeues itself.
#
#   sbatch --nodes=4 docker/slurm.sh table1 --data CORPUS --out SHARED/runs
#
# The arguments go to `scenesweep run`, which must be on PATH. The workspace must be on storage that all nodes share.
#SBATCH --job-name=scenesweep
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN
# A port of this job's own, below the range that the system hands out.
port=$((20000 + SLURM_JOB_ID % 10000))
head="$(hostname):$port"

scenesweep node head --port="$port" --num-cpus=0 --num-gpus=0 --include-dashboard=false &
head_process=$!
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 \
    scenesweep node worker "$head" --num-cpus="$SLURM_CPUS_PER_TASK" &
workers=$!

scenesweep run "$@" --address "$head" --nodes "$SLURM_JOB_NUM_NODES" &
driver=$!
requeue=false
trap 'requeue=true; kill -TERM "$driver"' USR1
trap 'kill -TERM "$driver"' TERM

# A trapped signal ends a wait early, while the driver is still checkpointing.
while kill -0 "$driver" 2>/dev/null; do
    wait "$driver" || true
done
status=0
wait "$driver" || status=$?

# In an array, one task's plain id stands for all of them.
job=$SLURM_JOB_ID
if [[ -v SLURM_ARRAY_JOB_ID ]]; then
    job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
fi
# A signal to srun would kill the workers before they have removed their temporary folders, so that comes last.
for _ in {1..10}; do
    kill -0 "$workers" 2>/dev/null || break
    scancel --signal=TERM "$job" || true
    sleep 2
done
kill "$workers" "$head_process" 2>/dev/null || true
wait

if $requeue && ((status != 0)); then
    scontrol requeue "$job"
fi
exit "$status"
