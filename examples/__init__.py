"""Small made-up inputs."""
