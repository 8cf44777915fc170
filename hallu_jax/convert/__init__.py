"""Converts PyTorch state dicts to Flax parameters and back, by rule tables."""
