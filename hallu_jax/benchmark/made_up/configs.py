"""Points a config at made-up data and random weights, which changes none of its encoders' shapes."""

from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from hallu_jax.benchmark.made_up import building, text, weights
from hallu_jax.errors import HalluError

_ROWS, _LEAST_LENGTH = 1024, 8
_PUBLISHED_AIRBERT = "airbert-r2rRSA.bin"  # The configs that name it also spell out its sizes.
_AROUND_INSTRUCTION = 4  # [CLS], [SEP] and two markers.


def make_self_contained(config: ConfigDict, folder: Path, length: int | None, rows: int = _ROWS) -> None:
    """Gives the config made-up data and weights.

    Examples have `length` tokens or, without one, the lengths of the real data.
    """
    if length and length < _LEAST_LENGTH:
        raise HalluError(f"a made-up example has at least {_LEAST_LENGTH} tokens, not {length}")
    if length and config.task == "summac_conv":
        raise HalluError("SummaC-Conv reads scores of sentences and no tokens, so leave out --lengths")
    rng = np.random.default_rng(0)
    if config.task.startswith("navigation"):
        _navigation(config, folder, length, rows // 4, rng)
        return
    if config.init_from in weights.PUBLISHED:
        config.init_from = str(
            weights.save_random_encoder(weights.PUBLISHED[config.init_from], folder / "encoder")
        )
    if length:
        _update_known(config.model, max_length=length)
    elif config.model.get("evidence") == "document":  # That classifier fills its window.
        length = config.model.max_length
    lengths = np.full(rows, length) if length else text.pair_lengths(rows, rng)
    if config.task in ("saliency", "word_saliency"):
        made = text.reading_times(lengths, rng)
    else:
        made = text.labelled_pairs(lengths, rng)
        if config.task != "claim_classifier":  # The only task that takes its evidence ready chosen.
            made = ({"claim": x["claim"], "context": x["evidence"], "label": x["label"]} for x in made)
        _update_known(config.model, evidence="lexical", saliency_from="")
        config.data.hallucinated_label = ""
    config.data.train = [text.write_rows(made, folder / "train.jsonl")]


def _navigation(
    config: ConfigDict, folder: Path, length: int | None, rows: int, rng: np.random.Generator
) -> None:
    if length:
        lengths = np.full(rows, max(length - _AROUND_INSTRUCTION, 1))
    else:
        lengths = building.instruction_lengths(rows, rng)
    made = list(building.instructions(lengths, rng))
    if config.init_from in (_PUBLISHED_AIRBERT, *weights.PUBLISHED):
        config.init_from = ""
    reads_regions = config.inputs.get("directions") == 0
    config.data.update(
        train=[text.write_rows(made, folder / "train.jsonl")],
        connectivity=str(building.write_graph(folder)),
        observations=str((building.write_regions if reads_regions else building.write_views)(folder, rng)),
    )
    _update_known(config.data, labels="", blend_labels="", synthetic_pairs=4 * rows, copies=4)
    _update_known(config.inputs, tokenizer="", nouns=building.NOUNS)


def _update_known(section: ConfigDict, **changes: object) -> None:
    section.update({key: value for key, value in changes.items() if key in section})
