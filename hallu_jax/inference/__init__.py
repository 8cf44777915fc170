"""Tokenizes, batches and runs models under jit."""
