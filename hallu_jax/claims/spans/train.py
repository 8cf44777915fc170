"""Trains the default's two readers on answers that are labelled with spans, as a whole, or both."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hallu_jax.claims.detector import UNFITTED
from hallu_jax.claims.evidence import EvidenceSelector, evidence_parts
from hallu_jax.claims.spans.close_reader import PairEncoder, not_entailed
from hallu_jax.claims.spans.detector import CLASSIFIER, CLOSE_READER, KIND, SpanDetector, SpanSettings
from hallu_jax.claims.spans.examples import (
    INSIDE_SPAN,
    OUTSIDE_SPANS,
    UNKNOWN,
    labelled_pairs,
    labelled_windows,
)
from hallu_jax.claims.spans.windows import AnswerEncoder
from hallu_jax.claims.train import (
    ClaimTask,
    LabelledRows,
    encoder_for_training,
    starting_point,
    subtrees,
    used_by,
    with_text_encoder,
)
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import all_metrics
from hallu_jax.evaluation.thresholds import check_separation, fit_threshold
from hallu_jax.inference.batching import pad_batch, run_bucketed
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold, save_model_folder
from hallu_jax.io.model_names import named_model, pretrained
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.encoder import Encoder
from hallu_jax.models.span_classifier import (
    SpanClassifier,
    SpanClassifierConfig,
    WordSaliencyConfig,
    smooth_max,
)
from hallu_jax.models.text import TextModel
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.task import Example, Examples

_CHUNK_EXAMPLES = 256
MIN_LENGTH = 32  # Tokens, shared by the context, the question and the answer.

logger = logging.getLogger(__name__)


class _ReaderTask(ClaimTask):
    """Holds what training either reader needs: cached examples and frozen lower layers."""

    examples_version: ClassVar[int]  # Raise it when the same rows would give other examples.
    keeps_adapters_apart = True
    _pretrained: Params

    def pretrained_params(self) -> Params:
        return self._pretrained

    def _freeze(self, layers: int) -> None:
        if layers:  # With the embeddings and the relative positions.
            self.frozen = ["encoder/[er]*", *(f"encoder/layer_{index}" for index in range(layers))]

    def _cached(
        self, source: str, key: list[Any], encode: Callable[[LabelledRows], Iterator[Example]]
    ) -> Examples:
        rows = self.labelled_rows(source)
        reading = [rows.source.identity, rows.hallucinated_label, rows.skip_bad_rows]
        return cached_examples(
            key=[type(self).__name__, self.examples_version, *reading, *key],
            generate=lambda: encode(rows),
            length_of=lambda example: len(example["input_ids"]),
        )


class WideReaderTask(_ReaderTask):
    """Trains the wide reader: cross-entropy on each labelled token, and on the window's smooth maximum."""

    examples_version = 5

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        model, self._start = config.model, starting_folder(config.init_from)
        start = next(iter(self._start.components.values()))
        network_config, params = classifier_start(start, model, **self.dropout_rates)
        self.network = self.new_network(SpanClassifier, network_config)
        self._tokenizer, self._pretrained = start.tokenizer, used_by(self.network, params)
        self._evidence, self._selectors = evidence_parts(model.evidence)
        if not 0 <= model.word_threshold <= 1:
            raise HalluError(f"model.word_threshold must be from 0 to 1, not {model.word_threshold}")
        self._freeze(network_config.frozen_layers)
        if config.data.cache_frozen_states and not (network_config.frozen_layers and start.params):
            raise HalluError("data.cache_frozen_states needs model.frozen_layers and a pretrained init_from")

    def examples(self, source: str) -> Examples:
        network, keeps_states = self.network.config, self.config.data.cache_frozen_states

        def encode(rows: LabelledRows) -> Iterator[Example]:
            selector = EvidenceSelector(self._evidence, self._selectors)
            windows = labelled_windows(rows, AnswerEncoder(self._tokenizer, network.max_length, selector))
            return self._with_frozen_states(windows) if keeps_states else windows

        states = keeps_states and [network.frozen_layers, self._pretrained["encoder"]]
        encoding = [self._tokenizer, network.max_length, dataclasses.asdict(self._evidence), self._selectors]
        return self._cached(source, [*encoding, states], encode)

    def _with_frozen_states(self, examples: Iterator[Example]) -> Iterator[Example]:
        config = self.network.config
        variables = jax.device_put({"params": self._pretrained["encoder"]})

        @jax.jit
        def states(variables: Params, batch: Batch) -> Float[Array, "B T D"]:
            encoder = Encoder(config.encoder, self.dtype)
            return jnp.asarray(encoder.apply(variables, batch, stop=config.frozen_layers)[-1], jnp.float16)

        while chunk := [dict(example) for example in itertools.islice(examples, _CHUNK_EXAMPLES)]:
            outputs = run_bucketed(
                lambda batch: states(variables, batch),
                chunk,
                pad_id=config.encoder.pad_id,
                max_length=config.max_length,
            )
            for example, output in zip(chunk, outputs, strict=True):
                yield example | {"frozen_states": output[: len(example["input_ids"])]}

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        tokens = [dict(example) for example in examples]
        return pad_batch(tokens, len(examples), length, self.network.config.encoder.pad_id)

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        output, targets = self.network.run(params, batch, dropout_key), batch["targets"]
        of_tokens = _token_loss(output.logits, targets)
        if output.aside_logits is not None:
            of_tokens += _token_loss(output.aside_logits, batch["asides"])
        logit = smooth_max(output.logits, targets > 0)
        label = ((targets == INSIDE_SPAN) | (targets == UNKNOWN)).any(axis=1)
        of_window = optax.sigmoid_binary_cross_entropy(logit, label)
        loss = self.weighted(of_window + self.config.model.token_weight * of_tokens, label)
        return loss, {"score": jax.nn.sigmoid(logit), "label": label}

    def export(self, params: Params, path: Path) -> None:
        """Writes the detector, with the close reader and the layer of the one that it started from."""
        components = {CLASSIFIER: Component.of(self.network, params, self._tokenizer), **self._selectors}
        settings = SpanSettings(evidence=self._evidence, word_threshold=self.config.model.word_threshold)
        threshold = UNFITTED
        if self._start.kind == KIND:
            components |= {
                name: each for name, each in self._start.components.items() if name == CLOSE_READER
            }
            settings = dataclasses.replace(settings, layer=self._start.settings_as(SpanSettings).layer)
            if before := self._start.threshold:
                threshold = Threshold(before.value, "kept from the model that it was tuned from")
        folder = ModelFolder(KIND, components, dataclasses.asdict(settings), threshold)
        save_model_folder(dataclasses.replace(folder, threshold=self._threshold(folder)), path, replace=True)

    def _threshold(self, folder: ModelFolder) -> Threshold | None:
        """Returns the best threshold for the development rows, or the folder's own if that is no worse."""
        if not (sources := self.config.data.dev):
            return folder.threshold
        detector = SpanDetector(folder)
        try:
            outcomes = [
                outcome
                for rows in map(self.labelled_rows, sources)
                for outcome in detector.score_labelled(
                    list(rows.source), hallucinated_label=rows.hallucinated_label
                ).outcomes
            ]
            labels, scores = [each.hallucinated for each in outcomes], [each.score for each in outcomes]
            fitted = fit_threshold(labels=labels, scores=scores, metric="balanced_accuracy")
            check_separation(fitted, labels=labels, scores=scores)
        except HalluError as error:
            logger.warning("The threshold stays at %.4g: %s", detector.threshold, error)
            return folder.threshold
        kept, best = (
            all_metrics(labels=labels, scores=scores, threshold=t)["balanced_accuracy"]
            for t in (detector.threshold, fitted)
        )
        if kept >= best and folder.threshold != UNFITTED:
            return folder.threshold
        return Threshold(fitted, f"fitted for balanced accuracy on {len(outcomes):,} development rows")


class CloseReaderTask(_ReaderTask):
    """Tunes an inference model, with its own head, to tell whether a sentence's passages support it."""

    examples_version = 5

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self._start = start = starting_point(config.init_from)
        self._unsupported = not_entailed(start)
        encoder = encoder_for_training(start.config.encoder, layers=0, **self.dropout_rates)
        self.network = self.new_network(TextModel, dataclasses.replace(start.config, encoder=encoder))
        self._pretrained = start.params
        if not 0 <= config.model.frozen_layers < encoder.layers:
            raise HalluError(f"model.frozen_layers must be from 0 to {encoder.layers - 1}")
        self._freeze(config.model.frozen_layers)

    def examples(self, source: str) -> Examples:
        encoder, selector = PairEncoder(self._start), EvidenceSelector(*evidence_parts("lexical"))
        key = [self._start.tokenizer, encoder.max_length]
        return self._cached(source, key, lambda rows: labelled_pairs(rows, encoder, selector))

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        tokens = [{name: each for name, each in example.items() if name != "label"} for example in examples]
        batch = pad_batch(tokens, len(examples), length, self.network.config.encoder.pad_id)
        return batch | {"label": np.array([example["label"] for example in examples], bool)}

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        logits, label = self.network.run(params, batch, dropout_key).logits, batch["label"]
        against, in_favour = (
            jax.nn.logsumexp(logits, 1, where=w) for w in (self._unsupported, ~self._unsupported)
        )
        loss = self.weighted(optax.sigmoid_binary_cross_entropy(against - in_favour, label), label)
        return loss, {"score": jax.nn.sigmoid(against - in_favour), "label": label}

    def export(self, params: Params, path: Path) -> None:
        reader = Component.of(self.network, params, self._start.tokenizer)
        save_model_folder(ModelFolder("encoder", {"encoder": reader}), path, replace=True)


def _token_loss(logits: Float[Array, "B T"], targets: Array) -> Float[Array, "B"]:
    inside, known = targets == INSIDE_SPAN, (targets == INSIDE_SPAN) | (targets == OUTSIDE_SPANS)
    total = (optax.sigmoid_binary_cross_entropy(logits, inside) * known).sum(axis=1)
    # Between a sum and a mean: a long answer counts for more, but not in proportion.
    return total / jnp.sqrt(jnp.maximum(known.sum(axis=1), 1))


def starting_folder(name: str) -> ModelFolder:
    """Returns the model that `init_from` names. Its first component has a text encoder."""
    if not (name and (folder := named_model(name)).components):
        return ModelFolder("encoder", {"encoder": starting_point(name)})
    with_text_encoder(next(iter(folder.components.values())), name)
    return folder


def classifier_start(
    start: Component, model: ConfigDict, **dropout_rates: float
) -> tuple[SpanClassifierConfig, Params]:
    """Returns the wide reader's config and starting weights: a span classifier's, or else an encoder's."""
    encoder = encoder_for_training(start.config.encoder, layers=model.layers, **dropout_rates)
    if model.max_length < MIN_LENGTH:
        raise HalluError(f"model.max_length must be at least {MIN_LENGTH}, not {model.max_length}")
    frozen_layers = model.frozen_layers
    if isinstance(start.config, SpanClassifierConfig):
        frozen_layers = start.config.frozen_layers
        if model.frozen_layers not in (0, frozen_layers):
            raise HalluError(
                f"the marks of init_from enter above {frozen_layers} frozen layers, so leave "
                "model.frozen_layers at 0; `frozen` can fix more"
            )
    if not 0 <= frozen_layers < encoder.layers:
        raise HalluError(f"model.frozen_layers must be from 0 to {encoder.layers - 1}, not {frozen_layers}")
    if model.saliency_from and not model.saliency:
        raise HalluError("model.saliency_from has no effect without model.saliency=true")

    params, saliency = subtrees(start.params, "encoder"), WordSaliencyConfig()
    if isinstance(start.config, SpanClassifierConfig):
        params, saliency = start.params, start.config.saliency or saliency
    if model.saliency_from:
        gaze = pretrained(model.saliency_from) if Path(model.saliency_from).expanduser().exists() else None
        if not (gaze and isinstance(gaze.config, WordSaliencyConfig)):
            raise HalluError(
                f"model.saliency_from: {model.saliency_from} is not the WORKDIR/model of answers_saliency"
            )
        params, saliency = {**params, "saliency": gaze.params}, gaze.config
    config = SpanClassifierConfig(
        encoder=encoder,
        saliency=saliency if model.saliency else None,
        # DeBERTa's positions are all relative, so it has no last one.
        max_length=model.max_length
        if encoder.family == "deberta"
        else min(model.max_length, encoder.max_length),
        frozen_layers=frozen_layers,
        asides=model.asides or "asides" in params,
    )
    return config, params
