"""Checks whether a claim is supported by its context."""
