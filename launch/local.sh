#!/usr/bin/env bash
# Train on the GPUs of this machine, and stop if JAX sees none.
#
#   [GPUS=N] launch/local.sh CONFIG --workdir DIR [--config.KEY=VALUE ...]
#
# GPUS is how many to use; the run stops if there are fewer. Without it, all are used.
set -euo pipefail

exec hallu-jax train "${1:?usage: local.sh CONFIG --workdir DIR}" \
    --config.platform=gpu --config.num_devices="${GPUS:-0}" "${@:2}"
