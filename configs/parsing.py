"""Some keys hold a list or a map. This reads the text that a flag, a config file or a workdir gives them."""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ml_collections import FieldReference

from hallu_jax.errors import HalluError


def _names(value: str | Iterable[str]) -> list[str]:
    """Reads "a, b" as ["a", "b"]."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [str(item) for item in value]


def _sources(value: str | os.PathLike[str] | Iterable[str]) -> list[str]:
    """Reads names of files, folders or splits. A lone file or folder may have a comma in its name."""
    # `Path.exists` raises on a long list.
    if isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.exists(value)):  # noqa: PTH110
        return [os.fspath(value)]
    return _names(value)


def _factors(value: str | Mapping[str, float]) -> dict[str, float]:
    """Reads "a=1,b=2" as {"a": 1.0, "b": 2.0}.

    A later pattern overrides an earlier one, and a `ConfigDict` would sort the keys of a plain dict.
    """
    factors = OrderedDict[str, float]()
    pairs = [rule.split("=") for rule in _names(value)] if isinstance(value, str) else value.items()
    for name, factor in pairs:
        factors[name.strip()] = float(factor)
        factors.move_to_end(name.strip())
    return factors


def _layer_pairs(value: str | Iterable[Iterable[int]]) -> list[list[int]]:
    """Reads "6:0,7:1" as [[6, 0], [7, 1]]."""
    pairs: Iterable[Any] = [entry.split(":") for entry in _names(value)] if isinstance(value, str) else value
    return [[int(text_layers), int(vision_layers)] for text_layers, vision_layers in pairs]


# Each key's parser, and an example of its text.
PARSERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "frozen": (_names, "encoder/embeddings,encoder/layer_0"),
    "class_weights": (_factors, "hallucinated=3,faithful=0.5"),
    "optimizer.multipliers": (_factors, "classifier=10,pooler=10"),
    "data.train": (_sources, "train.csv,factcc:train"),
    "data.dev": (_sources, "dev.csv,factcc:val"),
    "data.blend_followers": (_sources, "runs/a/model,runs/b/model"),
    "inputs.nouns": (_names, "couch,table"),
    "model.co.schedule": (_layer_pairs, "6:0,7:1"),
}


class ParsedField(FieldReference):
    """A key of `PARSERS`. It holds a list or a map, whether it is given one or the text for one."""

    def __init__(self, key: str, value: Any) -> None:
        self._key = key
        super().__init__(value, field_type=object)

    def set(self, value: Any, type_safe: bool = True) -> None:
        parse, example = PARSERS[self._key]
        try:
            parsed = value if isinstance(value, FieldReference) else parse(value)
        except (ValueError, TypeError, AttributeError) as error:
            raise HalluError(f"{self._key} looks like '{example}', not {value!r}") from error
        super().set(parsed, type_safe)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # It restores only its own attributes in a copy.
        self._key = state["_key"]
