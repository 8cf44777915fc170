"""Times fixed pieces of work in turn with the same models in other frameworks."""
