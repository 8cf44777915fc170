"""Measures throughput, alone and beside PyTorch."""
