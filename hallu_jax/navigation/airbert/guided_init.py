"""An initialisation from which a small Airbert learns in minutes.

With one label per pair, a randomly initialised Transformer spends most of a short run finding out
where the mark is and which words are neighbours. Here those two things are there from the start.
Everything is trained afterwards, and the architecture is unchanged.
"""

from typing import Any

import numpy as np
from flax import traverse_util
from jaxtyping import Float

from hallu_jax.errors import HalluError
from hallu_jax.models.airbert import Airbert, AirbertConfig
from hallu_jax.models.base import Params

_EMBEDDING_SCALE = 0.1  # A norm follows, so this only sets how fast the optimizer moves them.
_NEIGHBOUR_OFFSETS = (-1.5, 1.5)  # Far enough for the marked word to see past its markers.
_MIN_HEADS = 4


def guided_params(
    config: AirbertConfig,
    seed: int,
    word_vectors: dict[int, Float[np.ndarray, "F"]] | None = None,
) -> Params:
    """Returns the initial parameters. `word_vectors`, by token id, must lie in the space of the features.

    A text vector starts as [word, mark, position]: the position is as wide as a head, the mark is 1 wide.
    """
    head = config.text.width // config.text.block.heads
    if min(config.text.block.heads, config.co_heads) < _MIN_HEADS or head % 2 or head < 4:
        raise HalluError(f"model.guided_init needs {_MIN_HEADS} or more heads, of an even width from 4")
    rng = np.random.default_rng(seed)
    params = _scaled_noise(Airbert(config).param_shapes(), rng)
    mark = config.text.width - head - 1

    embeddings = {name: part.get("embedding") for name, part in params["embeddings"].items()}
    embeddings["words"][:, mark:] = 0
    embeddings["positions"][:] = embeddings["types"][:] = 0
    angles = np.arange(config.text.max_positions)[:, None] * _frequencies(head)
    embeddings["positions"][:, -head:] = (
        _EMBEDDING_SCALE * 2**0.5 * np.hstack([np.cos(angles), np.sin(angles)])
    )
    embeddings["types"][1:, mark] = 4 * _EMBEDDING_SCALE

    for index in range(config.text.layers):
        block = params[f"layer_{index}"]
        for number, offset in enumerate(_NEIGHBOUR_OFFSETS):
            _attend_to_neighbours(block, number, head, offset)
        _attend_by_similarity(block, slice(2 * head, 3 * head), mark, rng)
        _attend_to_mark(block, 3 * head, mark)
    for index in range(len(config.schedule)):
        _attend_to_mark(params[f"co_vision_{index}"], 0, mark)
    for name in ("text_pooler", "vision_pooler"):
        # The score multiplies two ReLUs. Started near 0, one side dies and its stream stops learning.
        params[name]["kernel"] /= 3
        params[name]["bias"][:] = 1
    if word_vectors:
        _align_words_and_captions(params, config, word_vectors, min(mark, config.vision.width), rng)
    return params


def _scaled_noise(shapes: Params, rng: np.random.Generator) -> Params:
    """Draws weights larger than BERT's, whose deviation of 0.02 passes no signal in a narrow network."""

    def draw(path: tuple[Any, ...], leaf: np.ndarray) -> np.ndarray:
        if path[-1] in ("bias", "scale"):
            return np.full(leaf.shape, path[-1] == "scale", np.float32)
        if path[-1] == "embedding":
            deviation = _EMBEDDING_SCALE / (2 if path[0] == "region_embeddings" else 1)
        elif path[0] == "region_embeddings":
            deviation = _EMBEDDING_SCALE / (1 if path[1] in ("features", "motion") else 4) / 2
        else:
            gain = 0.5 if path[-2] in ("query", "key", "mlp_out", "score") else 1
            deviation = gain / leaf.shape[0] ** 0.5
        return rng.normal(0, deviation, leaf.shape).astype(np.float32)

    return dict(traverse_util.path_aware_map(draw, shapes))


def _frequencies(head: int) -> Float[np.ndarray, "pairs"]:
    return np.geomspace(1.3, 0.03, head // 2)


def _attend_to_neighbours(block: Params, number: int, head: int, offset: float) -> None:
    """Makes a head attend to the token `offset` away, by rotating each query's own position that far."""
    cos, sin = (np.diag(wave(offset * _frequencies(head))) for wave in (np.cos, np.sin))
    columns = slice(number * head, (number + 1) * head)
    gain = (12 / head**0.5) ** 0.5
    block["query"]["kernel"][-head:, columns] = gain * np.block([[cos, sin], [-sin, cos]])
    block["key"]["kernel"][-head:, columns] = gain * np.eye(head)


def _attend_by_similarity(block: Params, columns: slice, word_width: int, rng: np.random.Generator) -> None:
    shared = rng.normal(0, word_width**-0.5, block["key"]["kernel"][:word_width, columns].shape)
    block["query"]["kernel"][:word_width, columns] = block["key"]["kernel"][:word_width, columns] = shared


def _attend_to_mark(block: Params, column: int, mark: int) -> None:
    block["query"]["bias"][column] = 2.5
    block["key"]["kernel"][mark, column] = 2.5


def _align_words_and_captions(
    params: Params,
    config: AirbertConfig,
    word_vectors: dict[int, Float[np.ndarray, "F"]],
    word_width: int,
    rng: np.random.Generator,
) -> None:
    """Projects words and captions alike, so that "sofa" attends to a caption with a couch in it."""
    vectors = np.stack(list(word_vectors.values()))
    vectors -= vectors.mean(axis=0)
    projection = np.linalg.svd(vectors, full_matrices=False).Vh[:word_width].T
    projection *= _EMBEDDING_SCALE / max((vectors @ projection).std(), 1e-6)
    word_width = projection.shape[1]

    words, ids = params["embeddings"]["words"]["embedding"], list(word_vectors)
    # Some noise stays, since a sentence encoder puts opposites such as "left" and "right" close together.
    words[ids, :word_width] = (vectors @ projection + words[ids, :word_width]) / 2**0.5
    params["region_embeddings"]["features"]["kernel"][:, :word_width] = projection
    for index in range(len(config.schedule)):
        _attend_by_similarity(params[f"co_text_{index}"], slice(config.co_width // 2), word_width, rng)
