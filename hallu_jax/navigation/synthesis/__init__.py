"""Makes contrastive pairs from correct instructions."""
