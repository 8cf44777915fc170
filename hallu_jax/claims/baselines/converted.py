"""Gives a converted classifier the settings that make it a claim detector."""

import dataclasses
import re
from collections.abc import Sequence
from functools import partial
from typing import cast, get_args

from hallu_jax.claims.baselines.entailment import ClaimUnit, Premise, nli_folder
from hallu_jax.claims.baselines.prompts import fields_of
from hallu_jax.claims.baselines.token_classifier import CLASSIFIER, KIND, TokenSettings
from hallu_jax.claims.detector import UNFITTED
from hallu_jax.claims.nli.model import class_names
from hallu_jax.convert.conversion import Options
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.text import TextConfig

MIN_LENGTH = 16
# Whole names, since "factual_error" means the opposite.
_SUPPORTED = re.compile("entail.*|supported|consistent|faithful|factual|grounded", re.IGNORECASE)


def converted_classifier(folder: ModelFolder, options: Options) -> ModelFolder:
    """Returns a detector's folder if a class means "supported", and otherwise the folder as it is."""
    network = next(iter(folder.components.values()))
    if not (labels := class_names(network.config)):
        return folder
    named = next((label for label in labels if _SUPPORTED.fullmatch(label)), None)
    supported = options.get("supported_label", named, partial(_label, labels))
    if supported is None or network.tokenizer is None:
        return folder
    by_token = network.config.summary == "tokens"
    return (_token_folder if by_token else _sequence_folder)(network, supported, options)


def _sequence_folder(network: Component, supported: str, options: Options) -> ModelFolder:
    premise = cast(Premise, options.get("premise", "evidence", str, get_args(Premise)))
    evidence = options.get("evidence", "lexical", str)
    folder = nli_folder(
        network, premise, supported, evidence, options.threshold(UNFITTED.value, UNFITTED.origin)
    )
    settings = {
        "claim": options.get("claim", "sentences", str, get_args(ClaimUnit)),
        "template": options.get("template", None, partial(_template, ("premise", "claim"), ())),
        "max_length": _max_length(network.config, options),
    }
    return dataclasses.replace(folder, settings={**folder.settings, **settings})


def _token_folder(network: Component, supported: str, options: Options) -> ModelFolder:
    def template(key: str, default: str, needed: Sequence[str], allowed: str) -> str:
        return options.get(key, default, partial(_template, needed, [allowed]))

    settings = TokenSettings(
        supported_label=supported,
        template=template("template", "{premise}", ["premise"], "count"),
        question_template=template(
            "question_template", "{question}\n{premise}", ["premise", "question"], "count"
        ),
        passage_template=template("passage_template", "{passage}", ["passage"], "number"),
        max_length=_max_length(network.config, options),
        group_passages=options.get("group_passages", "false", str.lower, ("true", "false")) == "true",
    )
    threshold = options.threshold(UNFITTED.value, UNFITTED.origin)
    return ModelFolder(KIND, {CLASSIFIER: network}, dataclasses.asdict(settings), threshold)


def _label(labels: Sequence[str], text: str) -> str:
    """Returns the class that the text names. A name comes before an index, as names may be numbers."""
    known = {
        **{str(index): label for index, label in enumerate(labels)},
        **{each.lower(): each for each in labels},
    }
    if text.lower() not in known:
        raise ValueError(f"choose from {', '.join(labels)}, or an index from 0 to {len(labels) - 1}")
    return known[text.lower()]


def _template(needed: Sequence[str], allowed: Sequence[str], text: str) -> str:
    fields = fields_of(text)
    if wrong := [name for name in needed if fields.count(name) != 1]:
        raise ValueError(f"it must have {{{wrong[0]}}} once")
    if unknown := [name for name in fields if name not in (*needed, *allowed)]:
        raise ValueError(f"{{{unknown[0]}}} is not one of {', '.join([*needed, *allowed])}")
    return text.replace(r"\n", "\n")


def _max_length(config: TextConfig, options: Options) -> int:
    encoder = config.encoder
    length = options.get("max_length", encoder.max_length, int)
    # With relative positions, the config's length is only the one that it was trained on.
    most = length if encoder.family in ("deberta", "t5") else encoder.max_length
    if "max_length" in options.given and not MIN_LENGTH <= length <= most:
        span = f"from {MIN_LENGTH} to {most}" if length > most else f"at least {MIN_LENGTH}"
        raise HalluError(f"--set max_length={length}: it must be {span}")
    return min(length, most)
