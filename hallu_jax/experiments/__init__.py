"""Reproduces each published table from its inputs."""
