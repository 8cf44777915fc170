"""The detector that scores every word in one pass, and suggests corrections."""
