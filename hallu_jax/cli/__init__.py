"""The `hallu-jax` command: parse arguments, call one function, print."""
