"""Holds a module for each table, which lists what it needs and computes its figures."""
