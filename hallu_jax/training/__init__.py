"""The one training loop, with its parallelism, input pipeline, checkpoints and logs."""
