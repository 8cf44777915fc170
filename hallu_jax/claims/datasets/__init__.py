"""Holds the TFDS builders for claims, for answers and for reading times."""
