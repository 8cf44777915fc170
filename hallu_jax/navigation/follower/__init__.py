"""Followers are agents that walk through a building as an instruction tells them."""
