#!/usr/bin/env bash
# Train under Slurm, one process per node. Give your cluster's own options to sbatch:
#
#   sbatch --nodes=2 --gpus-per-node=4 --cpus-per-task=16 --time=24:00:00 \
#       launch/slurm.sh CONFIG --workdir DIR [--config.KEY=VALUE ...]
#
# On pre-emption, and five minutes before the time limit, the run saves; the requeued job resumes it.
#SBATCH --job-name=hallu-jax
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@300
set -uo pipefail

config=${1:?usage: sbatch slurm.sh CONFIG --workdir DIR}
nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
export HALLU_JAX_COORDINATOR="${nodes%%$'\n'*}:${PORT:-$((20000 + SLURM_JOB_ID % 10000))}"
export HALLU_JAX_HOSTS=$SLURM_JOB_NUM_NODES
gpus=${GPUS:-$((SLURM_JOB_NUM_NODES * ${SLURM_GPUS_ON_NODE:-0}))}

# Slurm signals this shell too, which must outlive the save.
trap : TERM
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    bash -c 'HALLU_JAX_HOST=$SLURM_PROCID exec hallu-jax train "$@"' hallu-jax \
    "$config" --config.platform=gpu --config.num_devices="$gpus" "${@:2}"
status=$?

# 143 is a stop on SIGTERM. A job that is no longer RUNNING was cancelled, or Slurm has requeued it itself.
if ((status == 143)) && [[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) == RUNNING ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
