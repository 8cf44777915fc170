"""Finds the words of a route instruction that contradict its path."""
