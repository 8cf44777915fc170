"""The tagger is our own detector, which scores every word at once and suggests corrections."""
