"""Downloads models from the Hugging Face hub."""

import re
from pathlib import Path

from hallu_jax.errors import HalluError, one_line

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?(@[\w.-]+(/\w[\w.-]*)*)?")
_SMALL_FILES = ["*.json", "vocab.txt", "merges.txt", "*.model"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not name.endswith((".pt", ".pth", ".bin", ".safetensors"))


def download(name: str, *, weights: bool = True) -> Path:
    """Downloads one copy of `owner/model` or `owner/model@revision`, and returns its folder."""
    if not is_hub_name(name):
        raise HalluError(f"there is no file or folder {name}")
    folder = snapshot(name, [*_SMALL_FILES, "*model*.safetensors"] if weights else _SMALL_FILES)
    if weights:
        # sentence-transformers keeps each dense stage in a folder of its own, in either format.
        for part in [folder, *folder.glob("*_Dense")]:
            if not any(part.glob("model*.safetensors")):
                snapshot(name, [(part.relative_to(folder) / "pytorch_model*.bin").as_posix()])
        if (folder / "adapter_config.json").is_file() and not any(folder.glob("adapter_model.*")):
            snapshot(name, ["adapter_model.bin"])
    return folder


def snapshot(name: str, patterns: list[str]) -> Path:
    """Returns the repository's folder in the hub's cache, with at least the files that match."""
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    try:
        return Path(
            snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=patterns,
                ignore_patterns=_OTHER_RUNTIMES,
            )
        )
    except Exception as error:  # The client's errors and its HTTP library's share no base class.
        raise HalluError(_explained(error, repository, revision)) from error


def _explained(error: Exception, repository: str, revision: str) -> str:
    from huggingface_hub import errors

    match error:
        case errors.GatedRepoError():
            return (
                f"{repository} is gated: accept its terms at https://huggingface.co/{repository}, "
                "then run `hf auth login` or set HF_TOKEN"
            )
        case errors.RevisionNotFoundError():
            return f"{repository} has no branch, tag or commit {revision or 'main'} on huggingface.co"
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return (
                f"{repository} is neither a local path nor a repository on huggingface.co; "
                "for a private one, run `hf auth login` or set HF_TOKEN"
            )
        case OSError(errno=int()):  # The disk's, since the client's own errors have no number.
            return f"{repository} could not be downloaded ({one_line(error)}); HF_HOME moves the hub's cache"
    return (
        f"{repository} is not a local path and could not be downloaded from huggingface.co "
        f"({type(error).__name__}); check the name and the network"
    )


def public_name(source: str | Path) -> str:
    """Returns a model's name for files that may be shared: its hub name, or its folder's own name."""
    path = Path(source).expanduser()
    if not path.exists():
        return str(source)
    folder = (path if path.is_dir() else path.parent).resolve()
    if folder.parent.name == "snapshots" and (repository := folder.parents[1].name).startswith("models--"):
        return repository.removeprefix("models--").replace("--", "/")
    return "a local checkpoint" if folder == Path.home().resolve() else folder.name  # Not the user's login.
