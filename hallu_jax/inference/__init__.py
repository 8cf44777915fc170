"""Tokenise, batch and run models under jit."""
