"""Writes a `TextModel` as transformers and sentence-transformers save one."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from hallu_jax.convert.conversion import Export
from hallu_jax.convert.encoder_config import as_stored, transformers_config
from hallu_jax.convert.rules import reverse_rules
from hallu_jax.convert.sentence_transformers import has_sentence_head, write_sentence_head
from hallu_jax.convert.state_dict import write_config, write_safetensors
from hallu_jax.convert.text_layout import LAYOUTS, Names, task_of, text_rules
from hallu_jax.convert.tokenizer import write_tokenizer
from hallu_jax.convert.usage import Usage, made_up_tokens, outputs_of
from hallu_jax.io.model_folder import Component
from hallu_jax.models.text import TextConfig


def export(component: Component, folder: Path) -> Export:
    config: TextConfig = component.config
    encoder, task = config.encoder, task_of(config)
    name = (
        "T5EncoderModel" if (encoder.family, task) == ("t5", "Model") else LAYOUTS[encoder.family].stem + task
    )
    tensors = reverse_rules(component.params, text_rules(config, _names(config)), name)
    stages = {key: tensors.pop(key) for key in list(tensors) if key.startswith("stage_")}
    write_safetensors(tensors, folder / "model.safetensors")
    if has_sentence_head(config):
        write_sentence_head(config, stages, folder)
    settings = {"architectures": [name], **transformers_config(encoder), **_head(config), **_decoder(config)}
    write_config(settings, folder / "config.json")
    # sentence-transformers would take the tokenizer's limit for that of a sentence.
    limit = config.sentence_length if has_sentence_head(config) else encoder.max_length
    write_tokenizer(component.tokenizer, encoder, limit, folder)

    chosen, notes = {}, []
    if config.decoder and config.decoder.answer_ids:
        chosen["answer_ids"] = ",".join(map(str, config.decoder.answer_ids))
        notes.append(f"Its classes are the first predicted token's logits at {chosen['answer_ids']}.")
    elif task == "ForTokenClassification" and config.summary != "tokens":
        chosen["classifies"] = "sequence"
        notes.append("Its classes are the logits of the first token.")
    elif name == "BartModel":
        notes.append("It has no decoder: run the loaded model's `encoder`.")
    if has_sentence_head(config):
        notes.append("sentence-transformers loads the folder too, and adds the pooling and what follows it.")
    stored = dataclasses.replace(config, encoder=as_stored(encoder))
    return Export(f"transformers' {name}", chosen, tuple(notes), stored, _usage(component, name))


def _usage(component: Component, class_name: str) -> Usage:
    config: TextConfig = component.config
    example, decoder = made_up_tokens(config.encoder), config.decoder
    if config.encoder.token_types < 2:
        del example["token_type_ids"]
    if decoder:  # A classifier reads the state at the last end token.
        example["input_ids"][:, -1] = decoder.end_id
    outputs = outputs_of(component, example)
    selection = ".logits" if config.labels else ".last_hidden_state"
    if decoder and decoder.answer_ids:
        example["decoder_input_ids"] = np.array([[decoder.start_id]])
        selection += f"[:, 0, {list(decoder.answer_ids)}]"
    elif task_of(config) == "ForTokenClassification" and config.summary != "tokens":
        selection += "[:, 0]"
    loading = f'from transformers import {class_name}\n\nmodel = {class_name}.from_pretrained(".")'
    loading += ".encoder" * (class_name == "BartModel")
    description = f"This is transformers' `{class_name}`, and it takes that class's usual inputs."
    if task_of(config).endswith("Classification"):
        description += " `id2label` in config.json names its classes."
    return Usage(
        description, loading, selection, example, outputs.logits if config.labels else outputs.hidden
    )


def _names(config: TextConfig) -> Names:
    family = config.encoder.family
    layout = LAYOUTS[family]
    match task_of(config):
        case "ForSequenceClassification":
            return Names(layout.prefix, layout.pooler, layout.classifier)
        case "ForTokenClassification":
            return Names(layout.prefix, layout.pooler if family == "modernbert" else "", "classifier")
    return Names(pooler="pooler.dense" if family in ("bert", "roberta", "mpnet") else "")


def _head(config: TextConfig) -> dict[str, Any]:
    head: dict[str, Any] = {}
    if task_of(config).endswith("Classification"):
        head["id2label"] = dict(enumerate(config.labels))
        head["label2id"] = {label: index for index, label in enumerate(config.labels)}
    if config.pooler and (key := LAYOUTS[config.encoder.family].activation_key):
        head[key] = config.pooler
    if config.encoder.family == "modernbert" and config.pooler:
        head["classifier_bias"] = config.pooler_bias
        head["classifier_pooling"] = "mean" if config.summary == "mean" else "cls"
    return head


def _decoder(config: TextConfig) -> dict[str, Any]:
    decoder, is_bart = config.decoder, config.encoder.family == "bart"
    if decoder is None:
        return {"decoder_layers": 0} if is_bart else {}
    ids = {"decoder_start_token_id": decoder.start_id, "eos_token_id": decoder.end_id}
    if is_bart:
        sizes = {"layers": decoder.layers, "attention_heads": decoder.heads, "ffn_dim": decoder.mlp_width}
        return ids | {f"decoder_{key}": value for key, value in sizes.items()}
    scaling = dict.fromkeys(["tie_word_embeddings", "scale_decoder_outputs"], decoder.scaled)
    return ids | scaling | {"num_decoder_layers": decoder.layers}
