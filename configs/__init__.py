"""Each file holds the configs of one model. A function's name is the name that `hallu-jax train` takes."""
