"""The default detector: a wide reader scores every token, and a close reader the doubtful sentences."""
