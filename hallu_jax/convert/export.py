"""Writes one network of a model as a PyTorch checkpoint, by running the rule tables backwards."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from hallu_jax.convert import airbert, gaze, span_export, speaker, text
from hallu_jax.convert.checkpoint import convert_checkpoint
from hallu_jax.convert.conversion import Export
from hallu_jax.convert.encoder_config import as_stored
from hallu_jax.errors import HalluError, one_line
from hallu_jax.io.model_folder import Component, ModelFolder, check_destination
from hallu_jax.io.model_names import named_model
from hallu_jax.io.staging import staged_folder
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.text import TextConfig

# By architecture. Each is a module in `convert` with `export(component, folder) -> Export`, and with
# `obstacle(component) -> str | None` if it cannot write every network of its architecture.
EXPORTERS: dict[str, ModuleType] = {
    "text": text,
    "airbert": airbert,
    "gaze_classifier": gaze,
    "saliency": gaze,
    "speaker": speaker,
    "span_classifier": span_export,
}
_TOKENIZER = '`transformers.AutoTokenizer.from_pretrained(".")` gives its tokenizer.'


def inner_networks(component: Component) -> dict[str, Component]:
    """Returns the parts of a network that are networks in their own right."""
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
    return getattr(EXPORTERS[component.architecture], "obstacle", lambda _: None)(component)


def export_component(component: Component, destination: str | Path, notes: Sequence[str] = ()) -> Export:
    """Writes the folder whole, and only if converting it again gives the same network.

    `notes` are added to the exporter's own, in the README too.
    """
    if reason := obstacle(component):
        raise HalluError(reason)
    path = Path(destination).expanduser().resolve()
    check_destination(path)
    try:
        with staged_folder(path) as staged:
            export = EXPORTERS[component.architecture].export(component, staged)
            export = dataclasses.replace(export, notes=(*export.notes, *notes))
            if export.usage:
                export.usage.write(staged, [*export.notes, *[_TOKENIZER] * bool(component.tokenizer)])
            if export.converts_back:
                (again,) = convert_checkpoint(staged, settings=export.settings).folder.components.values()
                if lost := list(_differences(component.config, again.config)):
                    raise HalluError(f"{export.layout} cannot express: {', '.join(lost)}")
            check_destination(path)  # Something else may have been put there since.
    except HalluError:
        raise
    except Exception as error:  # On a full disk, PyTorch, safetensors and tokenizers raise no `OSError`.
        raise HalluError(f"cannot write {path} ({one_line(error)})") from error
    return export


def _differences(ours: Any, theirs: Any, name: str = "") -> Iterator[str]:
    """Yields the settings in which two configs differ, apart from dropout, which changes no output."""
    if isinstance(ours, EncoderConfig):
        ours = as_stored(ours)
    if dataclasses.is_dataclass(ours) and type(ours) is type(theirs):
        for key in (field.name for field in dataclasses.fields(ours) if not field.name.endswith("dropout")):
            yield from _differences(getattr(ours, key), getattr(theirs, key), f"{name}.{key}".lstrip("."))
    elif ours != theirs:
        yield f"{name}={ours}"


# Settings that are a fitted part of a model, or a kind of input that the authors' code cannot make.
_PARTS_IN_SETTINGS = {
    "weights": "a logistic layer",
    "directions": "regions pooled by direction",
    "span_types": "token types for marked spans",
}


def export_model(model: str | Path, destination: str | Path, *, component: str | None = None) -> Export:
    """Exports the model's `component`. Without one, the model must be a single network and no more."""
    check_destination(destination)
    folder = named_model(model)
    if not (networks := _networks(folder)):
        raise HalluError(f"{model} is a rule, and has no network to export")
    main, *others = folder.components
    name = component or main
    lacking = [f"the network {each}" for each in others]
    lacking += [part for key, part in _PARTS_IN_SETTINGS.items() if folder.settings.get(key)]
    if name not in networks:
        reason: str | None = f"{model} has no component '{name}'"
    elif not (reason := obstacle(networks[name])) and lacking and component is None:
        reason = f"a PyTorch checkpoint of {model} would lack {', '.join(lacking)}"
    if reason:
        choices = ", ".join(each for each, network in networks.items() if not obstacle(network))
        raise HalluError(f"{reason}; --component exports one of: {choices}" if choices else reason)

    notes = []
    if folder.threshold and name == main:
        notes.append(
            f"The detector's threshold, {folder.threshold.value:.4g}, and its settings are not exported."
        )
    if folder.converted_from:
        notes.append(f"Its weights were converted from `{folder.converted_from}`, whose licence applies.")
    return export_component(networks[name], destination, notes)


def _networks(folder: ModelFolder) -> dict[str, Component]:
    networks = {}
    for name, component in folder.components.items():
        networks[name] = component
        networks |= {f"{name}.{part}": inner for part, inner in inner_networks(component).items()}
    return networks
