"""Results as people read them: the terminal view, HTML and plots."""
