"""Holds PyTorch modules for the networks that transformers lacks.

An export copies one of them as its `modeling.py`, and quotes its docstring in the README. So each has a
`load(folder)`, and imports nothing from this package.
"""
