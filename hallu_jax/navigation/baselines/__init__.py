"""The detectors that a navigation model is measured against."""
