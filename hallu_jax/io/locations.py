"""Where downloaded, converted and prepared things are kept."""

import os
from pathlib import Path

import platformdirs


def cache_dir(name: str) -> Path:
    """A subfolder of `$HALLU_JAX_CACHE`, by default the user's cache folder. It is not created."""
    root = os.environ.get("HALLU_JAX_CACHE") or platformdirs.user_cache_dir("hallu_jax")
    return Path(root).expanduser().absolute() / name
