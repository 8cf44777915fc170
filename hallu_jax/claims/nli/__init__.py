"""Holds the inference model that several detectors share, and the `nli-features` detector."""
