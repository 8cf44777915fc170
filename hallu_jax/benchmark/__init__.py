"""Throughput, alone and beside PyTorch."""
