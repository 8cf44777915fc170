"""Reads and writes rows, results and model folders, and downloads files."""
