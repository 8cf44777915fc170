"""Shows results as people read them: in the terminal, and as web pages with plots."""
