"""The same models in other frameworks."""
