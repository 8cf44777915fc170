"""Trains any task, with one loop and its parallelism, input pipeline, checkpoints and logs."""
