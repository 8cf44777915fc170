"""The speaker writes instructions for paths, and says how likely each word is."""
