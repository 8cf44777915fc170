"""Makes seeded inputs and weights of real sizes, so that a benchmark needs no outside data."""
