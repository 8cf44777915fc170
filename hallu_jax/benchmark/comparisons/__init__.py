"""Fixed pieces of work, timed in turn with their peers."""
