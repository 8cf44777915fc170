"""Pre-trains Airbert on masked words, masked regions and the ranking of paths (Guhur et al. 2021)."""

import dataclasses
import logging
import random
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.models.airbert import NEXT_ORIENTATION, ORIENTATION, STEP, Airbert
from hallu_jax.models.base import Batch, Params
from hallu_jax.navigation.airbert.detector import NETWORK, AirbertSettings
from hallu_jax.navigation.airbert.train import initial_params, starting_point
from hallu_jax.navigation.graph import Route, wrong_routes
from hallu_jax.navigation.inputs.instructions import pad_rows
from hallu_jax.navigation.inputs.regions import EncodedRegions, RegionEncoder
from hallu_jax.navigation.scene.formats import DetectedRegions
from hallu_jax.navigation.synthesis.pair_rows import read_correct
from hallu_jax.navigation.training.task import NavigationTask, route_fields, route_of
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example

# Of the chosen words, these shares become [MASK] and a random word, and the rest stay as they are.
_HIDDEN_WORDS, _RANDOM_WORDS = 0.8, 0.1
_ZEROED_REGIONS = 0.9

logger = logging.getLogger(__name__)


class PretrainingTask(NavigationTask):
    """Sums the three losses. An example is a correct instruction, its own path, and the paths to rank below.

    The masked words and regions are predicted on its own path alone.
    """

    kind, component, settings_class = "airbert", NETWORK, AirbertSettings

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        data, shares = config.data, (config.masked_words, config.masked_regions)
        if min(data.wrong_paths, data.shuffled_paths, data.copies - 1, *shares) < 0 or max(shares) > 1:
            raise HalluError(
                "masked_words and masked_regions are shares from 0 to 1, data.copies must be at least 1, "
                "and data.wrong_paths and data.shuffled_paths cannot be negative"
            )
        if not (data.wrong_paths or data.shuffled_paths or any(shares)):
            raise HalluError("with nothing masked and no wrong or shuffled paths, there is nothing to learn")
        start = starting_point(self.scene, with_heads=True)
        # The regions' classes are predicted if they have any, and otherwise their features.
        seen = self.scene.observations if data.observations and not config.inputs.directions else None
        self._detected = seen if isinstance(seen, DetectedRegions) and seen.class_count else None
        targets = self._detected.class_count if self._detected else start.config.feature_size
        if (known := start.config.region_targets) not in (0, targets):
            logger.warning(
                "init_from predicts %d numbers for a region, and these observations give %d, "
                "so that head starts at random",
                *(known, targets),
            )
            params = {name: part for name, part in start.params.items() if name != "region_head"}
            start = dataclasses.replace(start, params=params)
        self.start = start
        model = dataclasses.replace(start.config, region_targets=targets)
        self.network = self.new_network(Airbert, model.with_dropout(config.dropout, config.attention_dropout))

    @cached_property
    def paths(self) -> RegionEncoder:
        return self.path_encoder(RegionEncoder, self.network.config)

    def pretrained_params(self) -> Params:
        return initial_params(self)

    def encode_source(self, source: Source) -> Iterator[Example]:
        copies, wrong_paths, shuffled_paths = self.recipe(source)
        correct, rng = read_correct(source, source.name) * copies, random.Random(0)
        wrong = iter(wrong_routes([each.route for each in correct for _ in range(wrong_paths)]))
        for row, route, text in correct:
            yield route_fields(row, route) | {
                "ids": self.token_ids(text, source, row),
                "wrong": [route_fields(row, next(wrong)) for _ in range(wrong_paths)],
                "orders": [_other_order(len(route.path), rng) for _ in range(shuffled_paths)],
            }

    def recipe(self, source: Source) -> list[Any]:
        data = self.config.data
        return [data.copies if source.name in data.train else 1, data.wrong_paths, data.shuffled_paths]

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        paths = []
        for example in examples:
            own, *wrong = (self.encoded_path(route_of(each)) for each in (example, *example["wrong"]))
            paths += [own, *wrong, *(shuffled(own, order) for order in example["orders"])]
        regions = max(self.longest_path, *map(len, paths))
        padded = self.paths.pad(paths, regions)
        batch = {name: rows.reshape(len(examples), -1, *rows.shape[1:]) for name, rows in padded.items()}
        batch["input_ids"], batch["text_mask"] = pad_rows([example["ids"] for example in examples], length)
        if self._detected:
            classes = [self._classes_along(self._detected, route_of(each)) for each in examples]
            batch["classes"], _ = pad_rows(classes, regions)
        return batch

    def _classes_along(self, detected: DetectedRegions, route: Route) -> Float[np.ndarray, "V C"]:
        """Returns the class distribution of each of the path's tokens. [IMG], never masked, has none."""
        kept = self.paths.settings.max_regions - 1
        steps = (detected.classes(route.scan, each)[:kept] for each in route.path)
        scores = np.concatenate([np.pad(step, ((1, 0), (0, 0))) for step in steps])
        # Those of `observe` leave out "no object", or are sigmoids, and so do not add up to 1.
        return scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-12)

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        key = jax.random.key(0) if dropout_key is None else dropout_key
        for_words, for_regions, for_dropout = jax.random.split(key, 3)
        ids, masked_words = self._mask_words(batch["input_ids"], batch["text_mask"], for_words)
        features, masked_regions = self._mask_regions(batch, for_regions)
        candidates, path = features.shape[1], {**batch, "region_features": features}
        inputs = {name: jax.lax.collapse(x, 0, 2) for name, x in path.items() if name.startswith("region_")}
        inputs["input_ids"], inputs["text_mask"] = (
            x.repeat(candidates, 0) for x in (ids, batch["text_mask"])
        )
        own = np.arange(len(ids)) * candidates
        output = self.network.run(params, inputs, None if dropout_key is None else for_dropout, predict=own)

        of_words = optax.softmax_cross_entropy_with_integer_labels(output.word_logits, batch["input_ids"])
        targets = batch["classes"] if self._detected else batch["region_features"][:, 0]
        if self._detected:
            of_regions = optax.kl_divergence(jax.nn.log_softmax(output.region_logits), targets)
        else:  # By the angle alone, so that the features' scale does not weigh this loss.
            of_regions = optax.cosine_distance(output.region_logits, targets, epsilon=1e-6)
        scores = output.logit.reshape(-1, candidates)
        losses = {
            "words": _masked_mean(of_words, masked_words),
            # A region in which nothing is seen has nothing to predict.
            "regions": _masked_mean(of_regions, masked_regions[:, 0] & targets.any(axis=-1)),
            "ranking": -jax.nn.log_softmax(scores)[:, 0],
        }
        outputs = losses | {f"{name}_loss": each.mean() for name, each in losses.items()}
        if candidates > 1:
            outputs["ranked_first"] = (scores[:, :1] > scores[:, 1:]).all(axis=1)
        return jnp.stack([*losses.values()]).sum(axis=0), outputs

    def _mask_words(
        self, ids: Int[Array, "B T"], mask: Bool[Array, "B T"], key: jax.Array
    ) -> tuple[Int[Array, "B T"], Bool[Array, "B T"]]:
        """Returns the tokens that the network reads, and which to predict. [CLS] and [SEP] are left alone."""
        for_draws, for_words = jax.random.split(key)
        choice, treatment = jax.random.uniform(for_draws, (2, *ids.shape))
        places = jnp.arange(ids.shape[1])
        is_word = (places > 0) & (places < mask.sum(axis=1, keepdims=True) - 1)
        chosen = is_word & (choice < self.config.masked_words)
        vocabulary = self.tokenizer.get_vocab()  # One that is learnt from the instructions has no [MASK].
        if (hidden := vocabulary.get("[MASK]", vocabulary.get("[UNK]"))) is None:
            raise HalluError("the vocabulary lacks [MASK]; use one like bert-base-uncased's")
        others = jax.random.randint(for_words, ids.shape, 0, len(vocabulary))
        changed = chosen & (treatment < _HIDDEN_WORDS + _RANDOM_WORDS)
        return jnp.where(changed, jnp.where(treatment < _HIDDEN_WORDS, hidden, others), ids), chosen

    def _mask_regions(
        self, batch: Batch, key: jax.Array
    ) -> tuple[Float[Array, "B K V F"], Bool[Array, "B K V"]]:
        """Returns the features that the network reads, and which regions to predict, on every candidate."""
        choice, treatment = jax.random.uniform(key, (2, *batch["region_mask"].shape))
        is_summary = jnp.diff(batch["region_locations"][..., STEP], prepend=-1) != 0  # [IMG] opens each step.
        chosen = batch["region_mask"] & ~is_summary & (choice < self.config.masked_regions)
        zeroed = chosen & (treatment < _ZEROED_REGIONS)
        return jnp.where(zeroed[..., None], 0, batch["region_features"]), chosen

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        """Returns the mean of each loss, and the share of instructions whose own path is ranked first."""
        means = {name: float(np.mean([output[name] for output in outputs])) for name in outputs[0]}
        return {name if name == "ranked_first" else f"{name}_loss": mean for name, mean in means.items()}


def shuffled(path: EncodedRegions, order: Sequence[int]) -> EncodedRegions:
    """Returns the same moves, with what is seen at its steps in another order.

    A region keeps its bearing from the way ahead, and all else follows the move of its new step.
    Otherwise the geometry would contradict itself, and betray the shuffle without the instruction.
    """
    steps = path.locations[:, STEP]
    tokens = [np.flatnonzero(steps == step) for step in order]
    new_steps = np.repeat(np.arange(len(order)), [len(each) for each in tokens])
    moved = np.concatenate(tokens)
    summaries = path.locations[np.searchsorted(steps, new_steps)]  # The [IMG] of each token's new step.
    locations = np.hstack([path.locations[moved, :STEP], summaries[:, STEP:]])
    turns = _angles(summaries[:, ORIENTATION]) - _angles(summaries[:, NEXT_ORIENTATION])
    headings = _angles(locations[:, NEXT_ORIENTATION]) + turns
    locations[:, ORIENTATION][:, :2] = np.column_stack([np.sin(headings), np.cos(headings)])
    is_summary = np.diff(new_steps, prepend=-1) != 0
    locations[is_summary, ORIENTATION.start :] = summaries[is_summary, ORIENTATION.start :]
    return EncodedRegions([path.features[moved]], locations)


def _angles(columns: Float[np.ndarray, "V _"]) -> Float[np.ndarray, "V"]:
    """Returns the angles whose sines and cosines are the first two columns."""
    return np.arctan2(columns[:, 0], columns[:, 1])


def _other_order(steps: int, rng: random.Random) -> list[int]:
    order = list(range(steps))
    while steps > 1 and order == sorted(order):
        rng.shuffle(order)
    return order


def _masked_mean(losses: Float[Array, "B T"], chosen: Bool[Array, "B T"]) -> Float[Array, "B"]:
    return jnp.where(chosen, losses, 0).sum(axis=1) / jnp.maximum(chosen.sum(axis=1), 1)
