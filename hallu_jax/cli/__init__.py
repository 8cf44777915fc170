"""Holds the `hallu-jax` commands, each of which parses arguments, calls one function and prints."""
