"""Runs a detector where answers are made: behind an HTTP server, or in a test's assertion."""
