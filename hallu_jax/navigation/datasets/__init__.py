"""TFDS builders of navigation data."""
