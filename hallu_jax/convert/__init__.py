"""PyTorch state dicts to Flax parameters, as rule tables."""
