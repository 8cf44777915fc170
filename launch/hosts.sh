#!/usr/bin/env bash
# Train on the GPUs of several hosts. Run this on each, changing only INDEX (from 0).
#
#   [GPUS=N] launch/hosts.sh FIRST_HOST:PORT COUNT INDEX CONFIG --workdir DIR [--config.KEY=VALUE ...]
#
# DIR must be on a file system that all hosts share. GPUS is the number over all hosts.
set -euo pipefail

if (($# < 4)); then
    echo "usage: hosts.sh FIRST_HOST:PORT COUNT INDEX CONFIG --workdir DIR" >&2
    exit 2
fi
export HALLU_JAX_COORDINATOR=$1 HALLU_JAX_HOSTS=$2 HALLU_JAX_HOST=$3
exec hallu-jax train "$4" --config.platform=gpu --config.num_devices="${GPUS:-0}" "${@:5}"
