"""Computes metrics with their intervals, and fits thresholds."""
