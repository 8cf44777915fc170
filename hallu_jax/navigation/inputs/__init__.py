"""Encodes paths and instructions as arrays."""
