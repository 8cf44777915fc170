"""Writes a `SpanClassifier`, the default claim detector's wide reader, for its own PyTorch module."""

from pathlib import Path

import numpy as np

from hallu_jax.convert.conversion import Export
from hallu_jax.convert.encoder import encoder_rules
from hallu_jax.convert.encoder_config import transformers_config
from hallu_jax.convert.rules import dense, reverse_rules, table
from hallu_jax.convert.state_dict import write_config, write_safetensors
from hallu_jax.convert.tokenizer import write_tokenizer
from hallu_jax.convert.usage import made_up_tokens, module_usage, outputs_of
from hallu_jax.io.model_folder import Component
from hallu_jax.models.span_classifier import WORD_FEATURE_SCALE, WORD_FEATURES

LAYOUT = "its own SpanClassifier"
FORMAT_VERSION = 1  # Of config.json and the tensors' names.


def obstacle(component: Component) -> str | None:
    family = component.config.encoder.family
    return None if family in ("deberta", "bert", "roberta") else f"{LAYOUT} has no place for {family}"


def export(component: Component, folder: Path) -> Export:
    config, params = component.config, component.params
    rules = [
        *encoder_rules(r"backbone\.", "encoder", config.encoder.family),
        *(rule for name in ("marks", "line_starts") for rule in table(name, name)),
        *(rule for name in ("classifier", "asides", "saliency_context") for rule in dense(name, name)),
        *(
            rule
            for name in ("head_in", "head_out")
            for rule in dense(rf"saliency\.{name}", f"saliency/{name}")
        ),
    ]
    write_safetensors(reverse_rules(params, rules, LAYOUT), folder / "model.safetensors")
    marks = len(params["marks"]["embedding"])
    settings = {
        "format_version": FORMAT_VERSION,
        "encoder": transformers_config(config.encoder),
        "frozen_layers": config.frozen_layers,
        "window_length": config.max_length,
        "marks": marks,
        "word_features": WORD_FEATURES,
        "saliency_size": config.saliency.width if config.saliency else 0,
        "asides": "asides" in params,
    }
    write_config(settings, folder / "config.json")
    write_tokenizer(component.tokenizer, config.encoder, config.max_length, folder)

    rng, example = np.random.default_rng(0), made_up_tokens(config.encoder, config.max_length)
    shape = example["input_ids"].shape
    example["marks"] = rng.integers(marks, size=shape, dtype=np.uint8)
    example["line_starts"] = rng.integers(2, size=shape, dtype=np.uint8)
    example["word_features"] = rng.integers(WORD_FEATURE_SCALE, size=(*shape, WORD_FEATURES), dtype=np.uint8)
    usage = module_usage("span_classifier", example, outputs_of(component, example).logits, '["logits"]')
    return Export(LAYOUT, usage=usage, converts_back=False)
