"""TFDS builders for claims and for reading times."""
