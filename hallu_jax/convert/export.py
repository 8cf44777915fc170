"""One network as a PyTorch checkpoint, from the rule tables run backwards."""

import dataclasses
import importlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from hallu_jax.convert.checkpoint import convert_checkpoint
from hallu_jax.convert.conversion import Export
from hallu_jax.errors import HalluError, one_line
from hallu_jax.io.model_folder import Component, check_destination
from hallu_jax.models.text import TextConfig

# By architecture. Each is a module in `convert` with `export(component, folder) -> Export`, and with
# `obstacle(component) -> str | None` if it cannot write every network of its architecture.
EXPORTERS = {
    "text": "text_export",
    "airbert": "airbert",
    "gaze_classifier": "gaze",
    "saliency": "gaze",
    "speaker": "speaker",
    "span_classifier": "span_export",
}
_TOKENIZER = '`transformers.AutoTokenizer.from_pretrained(".")` gives its tokenizer.'


def inner_networks(component: Component) -> dict[str, Component]:
    """The parts of a network that are networks in their own right."""
    config, params, inner = component.config, component.params, {}
    if component.architecture in ("saliency", "gaze_classifier", "span_classifier"):
        encoder = TextConfig(encoder=config.encoder)
        inner["encoder"] = Component("text", encoder, {"encoder": params["encoder"]}, component.tokenizer)
    if component.architecture == "gaze_classifier" and config.saliency:
        inner["saliency"] = Component("saliency", config.saliency, params["saliency"], component.tokenizer)
    return inner


def obstacle(component: Component) -> str | None:
    """Says why the network cannot be exported, if its kind alone shows that."""
    if component.own_class or component.architecture not in EXPORTERS:
        name = component.own_class.__name__ if component.own_class else component.architecture
        parts = [part for part in component.params if part not in inner_networks(component)]
        return f"PyTorch has no layout for a network of type {name}, with its {', '.join(parts)}"
    return getattr(_exporter(component), "obstacle", lambda _: None)(component)


def export_component(component: Component, destination: str | Path, notes: Sequence[str] = ()) -> Export:
    """Writes the folder whole, and only if converting it again gives the same network.

    `notes` are added to the exporter's own, in the README too.
    """
    if reason := obstacle(component):
        raise HalluError(reason)
    path = Path(destination).expanduser().resolve()
    check_destination(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
            staged = Path(scratch) / "new"
            staged.mkdir()
            export = _exporter(component).export(component, staged)
            export = dataclasses.replace(export, notes=(*export.notes, *notes))
            if component.tokenizer and not (staged / "tokenizer.json").exists():
                component.tokenizer.save(str(staged / "tokenizer.json"))
            if export.usage:
                export.usage.write(staged, [*export.notes, *[_TOKENIZER] * bool(component.tokenizer)])
            if export.converts_back:
                (again,) = convert_checkpoint(staged, settings=export.settings).folder.components.values()
                if lost := list(_differences(export.config or component.config, again.config)):
                    raise HalluError(f"{export.layout} cannot express: {', '.join(lost)}")
            staged.rename(path)
    except HalluError:
        raise
    except Exception as error:  # On a full disk, PyTorch, safetensors and tokenizers raise no `OSError`.
        raise HalluError(f"cannot write {path} ({one_line(error)})") from error
    return export


def _exporter(component: Component) -> ModuleType:
    return importlib.import_module(f"hallu_jax.convert.{EXPORTERS[component.architecture]}")


def _differences(ours: Any, theirs: Any, name: str = "") -> Iterator[str]:
    """Rates of dropout aside, since they change no output."""
    if dataclasses.is_dataclass(ours) and type(ours) is type(theirs):
        for key in (field.name for field in dataclasses.fields(ours) if not field.name.endswith("dropout")):
            yield from _differences(getattr(ours, key), getattr(theirs, key), f"{name}.{key}".lstrip("."))
    elif ours != theirs:
        yield f"{name}={ours}"
