"""Runs a converted text model beside the transformers original."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hallu_jax.convert.conversion import TorchCheckpoint
from hallu_jax.convert.encoder import Names, task_of
from hallu_jax.convert.state_dict import imported_torch
from hallu_jax.convert.usage import outputs_of
from hallu_jax.errors import RunError
from hallu_jax.io.model_folder import Component
from hallu_jax.models.base import Batch
from hallu_jax.models.text import TextConfig

TOLERANCE = 1e-4
# Past the distance at which every relative-position scheme turns logarithmic, and ModernBERT's window.
_LENGTH = 160
# The tasks whose `AutoModel` class is not named after them.
_AUTO_CLASSES = {"Model": "AutoModel", "ForConditionalGeneration": "AutoModelForSeq2SeqLM"}


def compare_with_pytorch(
    component: Component, source: TorchCheckpoint, *, model_type: str, names: Names
) -> dict[str, float]:
    """Returns each layer's largest difference at unpadded positions, over that layer's largest value."""
    torch = imported_torch("--verify")
    config: TextConfig = component.config
    batch = _padded_batch(config)
    ours = outputs_of(component, batch)
    answers = list(config.decoder.answer_ids) if config.decoder else []
    inputs = {name: torch.tensor(array) for name, array in batch.items()}
    if config.decoder and answers:
        inputs["decoder_input_ids"] = torch.full((2, 1), config.decoder.start_id)
    with torch.no_grad():
        theirs = _reference_model(config, source, model_type, names)(**inputs, output_hidden_states=True)

    real = batch["attention_mask"].astype(bool)
    states = theirs.encoder_hidden_states if config.decoder else theirs.hidden_states
    differences = _by_layer("", ours.layers, states, real)
    if config.decoder and config.encoder.family == "bart":
        differences |= _by_layer("decoder ", ours.decoder_layers, theirs.decoder_hidden_states, real)
    elif config.decoder:
        last = ours.decoder_layers[-1], theirs.decoder_hidden_states[-1]
        differences["decoder"] = _difference(*last, real[:, : last[0].shape[1]])

    if answers:
        differences["logits"] = _difference(ours.logits, theirs.logits[:, 0, answers])
    elif config.summary == "tokens":
        differences["logits"] = _difference(ours.logits, theirs.logits, real)
    elif config.labels:
        differences["logits"] = _difference(
            ours.logits, theirs.logits if config.pooler else theirs.logits[:, 0]
        )
    elif ours.pooled is not None and getattr(theirs, "pooler_output", None) is not None:
        differences["pooler"] = _difference(ours.pooled, theirs.pooler_output)
    return differences


def _by_layer(stack: str, ours: Sequence[Any], theirs: Sequence[Any], real: np.ndarray) -> dict[str, float]:
    names = ["embeddings", *(f"layer {index}" for index in range(len(ours) - 1))]
    return {
        stack + name: _difference(mine, other, real)
        for name, mine, other in zip(names, ours, theirs, strict=True)
    }


def _difference(ours: Any, theirs: Any, where: Any = ...) -> float:
    ours, theirs = np.asarray(ours)[where], theirs.numpy()[where]
    return float(np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1e-12))


def _padded_batch(config: TextConfig) -> Batch:
    encoder = config.encoder
    length = min(_LENGTH, encoder.max_length)
    lengths = np.array([length, max(length // 4, 1)])[:, None]
    mask = np.arange(length) < lengths
    end = config.decoder.end_id if config.decoder else encoder.pad_id
    words = np.setdiff1d(np.arange(encoder.vocab_size), [encoder.pad_id, end])
    ids = np.random.default_rng(0).choice(words, mask.shape)
    if config.decoder:  # Two, as in a pair of texts: the classifier reads the last.
        np.put_along_axis(ids, np.hstack([lengths // 2, lengths - 1]), end, axis=1)
    batch = {"input_ids": np.where(mask, ids, encoder.pad_id), "attention_mask": mask.astype(np.int64)}
    if encoder.token_types > 1:
        batch["token_type_ids"] = (mask & (np.arange(length) >= lengths // 2)).astype(np.int64)
    return batch


def _reference_model(ours: TextConfig, source: TorchCheckpoint, model_type: str, names: Names) -> Any:
    """Returns the transformers model, filled by its own names and so by none of our rules."""
    import torch
    import transformers

    settings = {
        key: value for key, value in (source.config or {}).items() if key not in ("model_type", "auto_map")
    }
    if ours.decoder:  # transformers gives T5 no default.
        settings["decoder_start_token_id"] = ours.decoder.start_id
    config, task = transformers.AutoConfig.for_model(model_type, **settings), task_of(ours)
    if task.endswith("Classification"):
        config.num_labels = len(ours.labels)
    if model_type == "t5" and task == "Model":
        model = transformers.T5EncoderModel(config).float()
    else:
        auto_class = getattr(transformers, _AUTO_CLASSES.get(task, f"AutoModel{task}"))
        model = auto_class.from_config(config, dtype=torch.float32)

    base = f"{model.base_model_prefix}." if task.endswith("Classification") else ""
    state = {
        base + name.removeprefix(names.prefix) if name.startswith(names.prefix) else name: torch.tensor(
            np.asarray(tensor, np.float32)
        )
        for name, tensor in source.tensors.items()
    }
    if task == "ForConditionalGeneration":  # It is built tied, and only `from_pretrained` would untie it.
        model.lm_head.weight = torch.nn.Parameter(state["lm_head.weight"])
    missing = model.load_state_dict(state, strict=False).missing_keys
    del state  # Before the model doubles in size.
    # Not compared, or tied to another tensor.
    optional = (
        "pooler.",
        "shared.",
        "encoder.embed_tokens.",
        "decoder." + "embed_tokens." * bool(ours.decoder),
    )
    if unfilled := [name for name in missing if not name.removeprefix(base).startswith(optional)]:
        raise RunError(f"cannot verify: transformers expects tensors that are absent: {', '.join(unfilled)}")
    if model_type == "bart" and task == "Model":
        model = model.encoder
    # In float32, PyTorch's own rounding passes the tolerance on some DeBERTa checkpoints.
    return model.double().eval()
