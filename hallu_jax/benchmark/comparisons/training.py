"""Times the trainer's own step against PyTorch's, for one BERT and for the gaze model."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hallu_jax.benchmark.comparisons import pytorch
from hallu_jax.benchmark.comparisons.bert import Classifier, Trainer
from hallu_jax.benchmark.comparisons.contest import OURS, Peer, agreement, entry, level_ground
from hallu_jax.benchmark.made_up import text, weights
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.timing import alternate, timed
from hallu_jax.claims.gaze.train import ClassifierTask
from hallu_jax.convert.gaze import AUTHORS_LENGTH, UNUSED, classifier_rules, exported_config
from hallu_jax.convert.rules import apply_rules
from hallu_jax.io.model_folder import Component, ModelFolder, save_model_folder
from hallu_jax.models.base import Batch
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.gaze import ClassifierConfig, GazeClassifier, Head, SaliencyConfig
from hallu_jax.training.batches import TrainingPlans
from hallu_jax.training.config import load_config
from hallu_jax.training.parallel import Replicated
from hallu_jax.training.step import Step

BERT_ROWS, BERT_LENGTH, BERT_ROUNDS = 16, 64, 8
# Whether each, as we do, computes only the position of the last layer that the classifier reads.
_BERT_PEERS = {"PyTorch": False, "PyTorch, with the last layer trimmed": True}
# PyTorch holds 6 GB of activations for 8 padded pairs.
GAZE_ROWS, GAZE_ROUNDS, BUCKET = 8, 3, 16
_STREAM = 8192  # Pairs, of whose batches a few are timed.


class Contestants:
    """Holds both trainers, from the same random weights and the paper's optimizer."""

    def __init__(self, encoder: EncoderConfig, scratch: Path, *, rows: int, saliency: bool) -> None:
        module = SaliencyConfig(encoder=encoder) if saliency else None
        head: Head = "pooled" if saliency else "first_token"
        network = ClassifierConfig(encoder=encoder, saliency=module, head=head, max_length=AUTHORS_LENGTH)
        model = pytorch.randomised(Classifier(exported_config(network)))
        params, _ = apply_rules(
            pytorch.arrays(model), GazeClassifier(network), classifier_rules(), dropped=UNUSED
        )
        start = Component("gaze_classifier", network, params, weights.tokenizer())
        save_model_folder(ModelFolder("claim_classifier", {"classifier": start}), scratch / "start")
        config = load_config("claims_gab")
        config.update(init_from=str(scratch / "start"), batch_size=rows, dropout=encoder.block.dropout)
        config.matmul_precision = "float32"  # As PyTorch's default.
        config.model.update(head=head, saliency=saliency, evidence="lexical")
        self.task = ClassifierTask(config)
        self.theirs = Trainer(model, config)
        self._parallel = Replicated(Step(self.task, config), jax.local_devices()[:1])
        self._state = self._parallel.initial_state(self.task.pretrained_params())
        self._rng = np.random.default_rng(0)

    def examples(self, lengths: Sequence[int]) -> list[dict[str, Any]]:
        size = self.task.network.config.encoder.vocab_size
        return [
            {
                "input_ids": self._rng.integers(1, size, length, np.int32),
                "token_type_ids": (np.arange(length) > 2 * length // 3).astype(np.int32),
                "label": index % 2,
            }
            for index, length in enumerate(lengths)
        ]

    def update(self, batch: Batch) -> float:
        self._state, metrics = jax.block_until_ready(self._parallel.update(self._state, batch))
        return float(metrics["loss"])

    def logits(self, batch: Batch) -> jax.Array:
        return jax.jit(partial(self.task.network.run, logit_only=True))(self._state.params, batch).logit

    def tune_peer(self, batch: Batch, options: Options, *, dynamic: bool = False) -> dict[str, Any]:
        layers = [layer for stack in self.theirs.model.stacks() for layer in stack.layer]
        with self.theirs.model.only(slice(1)):
            return pytorch.compile_if_faster(
                layers, lambda: float(self.theirs.gradients(batch)), options, rounds=3, dynamic=dynamic
            )

    def peer_update(self, choice: dict[str, Any], *batches: Batch) -> None:
        with pytorch.stance(choice):
            for batch in batches:
                self.theirs.update(batch)


def bert_train(
    options: Options, scratch: Path, encoder: EncoderConfig = weights.BERT_BASE
) -> list[dict[str, Any]]:
    level_ground()
    both = Contestants(encoder, scratch, rows=BERT_ROWS, saliency=False)
    batch = both.task.collate(both.examples([BERT_LENGTH] * BERT_ROWS), BERT_LENGTH)
    ours, differences = both.logits(batch), {}
    for name, both.theirs.model.trims in _BERT_PEERS.items():
        differences[name] = agreement(name, ours, both.theirs.logits(batch))
    both.theirs.model.trims = False
    choice = both.tune_peer(batch, options)

    def peer_update(name: str, _: int) -> None:
        both.theirs.model.trims = _BERT_PEERS[name]
        both.peer_update(choice, batch)

    runs: dict[str, Callable[[int], Any]] = {OURS: lambda _: both.update(batch)}
    runs |= {name: partial(peer_update, name) for name in _BERT_PEERS}
    warm_up = alternate(runs, 1)
    both.update(batch)  # The first call's memory is the compiler's.
    rounds = options.rounds or BERT_ROUNDS
    seconds = alternate(runs, rounds)
    peers = [
        Peer(name, seconds[name], trims, differences[name], choice) for name, trims in _BERT_PEERS.items()
    ]
    work = f"an AdamW step of a BERT classifier on {BERT_ROWS} x {BERT_LENGTH} tokens, with dropout"
    return [
        entry(
            "bert_train",
            work,
            seconds=seconds[OURS],
            examples=BERT_ROWS * rounds,
            peers=peers,
            first_call_seconds=warm_up[OURS][0],
        )
    ]


def gaze_train_paper(
    options: Options, scratch: Path, encoder: EncoderConfig = weights.BERT_BASE
) -> list[dict[str, Any]]:
    """Times the gaze model's training.

    A round is a short batch and a long one. Padded, they cost the same, so that peer runs one for both.
    """
    level_ground()
    both, rounds = Contestants(encoder, scratch, rows=GAZE_ROWS, saliency=True), options.rounds or GAZE_ROUNDS
    lengths = text.pair_lengths(_STREAM, np.random.default_rng(0))
    plans = typical_batches(lengths, 2 * rounds)
    groups = [both.examples(lengths[rows].tolist()) for rows, _ in plans]
    bucketed = [both.task.collate(group, length) for group, (_, length) in zip(groups, plans, strict=True)]
    padded = [both.task.collate(group, AUTHORS_LENGTH) for group in groups]

    names = f"PyTorch, padded to {AUTHORS_LENGTH}", "PyTorch, in the same buckets"
    ours = both.logits(bucketed[0])
    differences = [
        agreement(name, ours, both.theirs.logits(each[0]))
        for name, each in zip(names, (padded, bucketed), strict=True)
    ]
    # The two share their layers, and so must share their compiled code.
    choices = [both.tune_peer(batch, options, dynamic=True) for batch in (padded[0], bucketed[rounds])]
    shapes = {length: batch for (_, length), batch in zip(plans, bucketed, strict=True)}.values()
    both.peer_update(choices[0], padded[0])
    both.peer_update(choices[1], *(shapes if choices[1]["compiled"] else bucketed[:1]))
    first_calls = sum(timed(both.update, batch) for batch in shapes)

    runs = {
        OURS: lambda index: [both.update(bucketed[each]) for each in (index, -1 - index)],
        names[0]: lambda index: both.peer_update(choices[0], padded[index]),
        names[1]: lambda index: both.peer_update(choices[1], bucketed[index], bucketed[-1 - index]),
    }
    seconds = alternate(runs, rounds)
    doubled = [2 * each for each in seconds[names[0]]]
    peers = [
        Peer(names[0], doubled, False, differences[0], choices[0] | {"rounds_are_one_step_times": 2}),
        Peer(names[1], seconds[names[1]], True, differences[1], choices[1]),
    ]
    details = {
        "first_call_seconds": first_calls,
        "mean_length": float(np.mean([lengths[rows] for rows, _ in plans])),
        "padded_lengths": [length for _, length in plans],
    }
    work = f"AdamW steps of the gaze model, pooled head, on {GAZE_ROWS} pairs in {BUCKET}-token buckets"
    return [
        entry(
            "gaze_train_paper",
            work,
            seconds=seconds[OURS],
            examples=2 * GAZE_ROWS * rounds,
            peers=peers,
            **details,
        )
    ]


def typical_batches(lengths: np.ndarray, count: int) -> list[tuple[np.ndarray, int]]:
    """Returns batches from short to long, evenly spaced among an epoch of the trainer's."""
    plans = TrainingPlans(-(-lengths // BUCKET) * BUCKET, batch_size=GAZE_ROWS, buckets=len(lengths), seed=0)
    epoch = sorted(map(plans, range(len(lengths) // GAZE_ROWS)), key=lambda plan: plan.length)
    shares = np.array_split(np.arange(len(epoch)), count)
    return [epoch[share[len(share) // 2]] for share in shares]
