"""Faithful and hallucinated claims, made from any articles."""
