"""Reads the graphs of buildings, and what is seen in them."""
