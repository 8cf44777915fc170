"""The default detector has a wide reader for every token, and a close reader for doubtful sentences."""
