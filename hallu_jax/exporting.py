"""From a model to a PyTorch checkpoint, which holds one network and nothing of its detector."""

from pathlib import Path

from hallu_jax.convert.conversion import Export
from hallu_jax.convert.export import export_component, inner_networks, obstacle
from hallu_jax.convert.pretrained import named_model
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder, check_destination

# Settings that are a fitted part of a model, or a kind of input that the authors' code cannot make.
_PARTS_IN_SETTINGS = {
    "weights": "a logistic layer",
    "directions": "regions pooled by direction",
    "span_types": "token types for marked spans",
}


def export_model(model: str | Path, destination: str | Path, *, component: str | None = None) -> Export:
    """Without `component`, the model must be its one network and no more."""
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
