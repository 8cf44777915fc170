"""Holds the claim detectors to compare with: simple rules, published methods and converted classifiers."""
