"""Generates faithful and hallucinated claims from any articles."""
