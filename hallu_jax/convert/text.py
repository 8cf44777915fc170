"""Reads and writes a `TextModel` as a transformers or sentence-transformers checkpoint."""

import dataclasses
import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hallu_jax.convert.conversion import Conversion, Export, Options, TorchCheckpoint
from hallu_jax.convert.encoder import LAYOUTS, Names, task_of, text_rules
from hallu_jax.convert.encoder_config import (
    Json,
    checked_activation,
    encoder_config,
    family_of,
    transformers_config,
)
from hallu_jax.convert.peers import as_published, is_hhem
from hallu_jax.convert.rules import Tensors, apply_rules, reverse_rules
from hallu_jax.convert.sentence_transformers import has_sentence_head, read_sentence_head, write_sentence_head
from hallu_jax.convert.state_dict import write_config, write_safetensors
from hallu_jax.convert.tokenizer import write_tokenizer
from hallu_jax.convert.usage import Usage, made_up_tokens, outputs_of
from hallu_jax.convert.verify import compare_with_pytorch
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.text import DecoderConfig, Summary, TextConfig, TextModel

# A tensor of the first layer, and the model types that have it.
_FIRST_LAYERS = {
    "encoder.layer.0.attention.self.query.weight": ("bert", "roberta", "xlm-roberta", "electra"),
    "encoder.layer.0.attention.attn.q.weight": ("mpnet",),
    "encoder.layer.0.attention.self.query_proj.weight": ("deberta-v2",),
    "transformer.layer.0.attention.q_lin.weight": ("distilbert",),
    "layers.0.attn.Wqkv.weight": ("modernbert",),
    "encoder.layers.0.self_attn.q_proj.weight": ("bart",),
    "encoder.block.0.layer.0.SelfAttention.q.weight": ("t5",),
}
_WORD_TABLES = ("shared", "encoder.embed_tokens", "decoder.embed_tokens")
_OTHER_HEADS = (
    r"(cls|lm_head|lm_predictions|mask_predictions|qa_outputs|vocab_(transform|layer_norm|projector)"
    r"|(discriminator|generator)_predictions|generator_lm_head)\..*|final_logits_bias"
)
_BUFFERS = r".*embeddings\.(position_ids|token_type_ids)|.*(en|de)coder\.version"
_CLASS_WEIGHTS = r"\w*(loss|criterion)\w*\.(pos_)?weight"  # Of a loss that a wrapper keeps beside the model.


def recognises(names: Collection[str]) -> bool:
    return len(_first_layers(names)) == 1


def check_config(config: Json) -> None:
    """Refuses what the config alone shows to be unsupported. Airbert's has no model type."""
    if config.get("model_type") and not is_hhem(config):
        encoder_config(config, family_of(config["model_type"]))


def convert(source: TorchCheckpoint, options: Options) -> Conversion:
    source = as_published(source, options)
    if source.config is None:
        raise HalluError("the weights do not tell how many heads an encoder has: pass --config config.json")
    ((prefix, types),) = _first_layers(source.tensors)
    model_type = _model_type(source.config, prefix, types)
    encoder = encoder_config(source.config, family_of(model_type))
    config, names = _with_head(encoder, source.config, source.tensors, prefix, options)
    sentence = read_sentence_head(source.directory)
    config = dataclasses.replace(
        config, pooling=sentence.pooling, stages=tuple(sentence.stages), sentence_length=sentence.length
    )
    tensors = {**source.tensors, **sentence.tensors}
    if encoder.family in ("bart", "t5"):
        names = names._replace(words=_word_table(tensors, prefix, config))
        if config.decoder and config.decoder.answer_ids:  # A tied output layer may be stored only once.
            tensors.setdefault("lm_head.weight", tensors[f"{prefix}{names.words}.weight"])
    params, ledger = apply_rules(
        tensors, TextModel(config), text_rules(config, names), dropped=_unread(config, prefix)
    )

    component = Component("text", config, params, source.tokenizer)
    read = dataclasses.replace(source, tensors={name: tensors[name] for name in ledger.used})
    verify = partial(compare_with_pytorch, component, read, model_type=model_type, names=names)
    return Conversion(ModelFolder("encoder", {"encoder": component}), ledger, verify=verify)


def _first_layers(names: Collection[str]) -> list[tuple[str, tuple[str, ...]]]:
    """Returns the prefix of each encoder among the tensors, and the model types that it can be."""
    return [
        (name.removesuffix(ending), types)
        for name in names
        for ending, types in _FIRST_LAYERS.items()
        if name.endswith(ending)
    ]


def _model_type(config: Json, prefix: str, types: tuple[str, ...]) -> str:
    stated = config.get("model_type") or next((each for each in types[::-1] if each in prefix), types[0])
    family_of(stated)
    if stated not in types:
        found = "BERT, RoBERTa or ELECTRA" if len(types) > 1 else types[0]
        raise HalluError(f"the config describes {stated}, but the tensors are those of {found}")
    return stated


def _with_head(
    encoder: EncoderConfig, config: Json, tensors: Tensors, prefix: str, options: Options
) -> tuple[TextConfig, Names]:
    def first(*names: str) -> str:
        return next((name for name in names if f"{name}.weight" in tensors), "")

    layout, modern = LAYOUTS[encoder.family], encoder.family == "modernbert"
    has_decoder = any(name.startswith(f"{prefix}decoder.block.") for name in tensors)
    classifier = first(layout.classifier, "classifier.out_proj", "classifier")
    answers: tuple[int, ...] = ()
    if has_decoder and not classifier and (answers := options.get("answer_ids", answers, _token_ids)):
        decoder = _decoder(encoder, config, answers)
        labels = tuple(f"token_{index}" for index in answers)
        return TextConfig(encoder=encoder, labels=labels, decoder=decoder), Names(prefix)

    pooler = first("classifier.dense", layout.pooler, "pooler.dense", f"{prefix}pooler.dense")
    summary = _summary(config, options, has_pooler=bool(pooler), modern=modern) if classifier else "cls"
    # ModernBERT's dense layer belongs to whichever head it has; the others' is for whole sequences.
    if (not classifier) if modern else summary == "tokens":
        pooler = ""
    activation = config.get(layout.activation_key or "", layout.activation)
    text = TextConfig(
        encoder=encoder,
        pooler=checked_activation(activation) if pooler else None,
        pooler_bias=config.get("classifier_bias", False) if modern else True,
        labels=_labels(config, tensors[f"{classifier}.weight"]) if classifier else (),
        summary=summary,
        decoder=_decoder(encoder, config) if classifier.startswith("classification_head") else None,
    )
    return text, Names(prefix, pooler, classifier)


def _summary(config: Json, options: Options, *, has_pooler: bool, modern: bool) -> Summary:
    by_token = any(name.endswith("ForTokenClassification") for name in config.get("architectures") or [])
    default = "tokens" if by_token else "sequence" if has_pooler else None
    classifies = options.get("classifies", default, str, ("sequence", "tokens", default))
    if classifies is None:
        raise HalluError(
            "the config does not say what the classifier reads; "
            "pass --set classifies=tokens, or classifies=sequence if it reads the first token"
        )
    if classifies == "tokens":
        return "tokens"
    return "mean" if modern and config.get("classifier_pooling") == "mean" else "cls"


def _decoder(encoder: EncoderConfig, config: Json, answers: tuple[int, ...] = ()) -> DecoderConfig:
    if encoder.family == "bart":
        return DecoderConfig(
            layers=config.get("decoder_layers", 12),
            heads=config.get("decoder_attention_heads", 16),
            mlp_width=config.get("decoder_ffn_dim", 4096),
            start_id=config.get("decoder_start_token_id", 2),
            end_id=config.get("eos_token_id", 2),
        )
    if outside := [index for index in answers if not 0 <= index < encoder.vocab_size]:
        raise HalluError(f"--set answer_ids: the model's {encoder.vocab_size} tokens have no id {outside[0]}")
    return DecoderConfig(
        layers=config.get("num_decoder_layers") or encoder.layers,
        heads=encoder.block.heads,
        mlp_width=encoder.block.mlp_width,
        start_id=config.get("decoder_start_token_id") or 0,
        end_id=config.get("eos_token_id", 1),
        answer_ids=answers,
        # transformers 4 says it by the second key alone.
        scaled=config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)),
    )


def _token_ids(text: str) -> tuple[int, ...]:
    ids = tuple(int(part) for part in text.split(","))
    if len(set(ids)) < max(len(ids), 2):
        raise ValueError("give two or more different ids, such as 3,209")
    return ids


def _labels(config: Json, weight: np.ndarray) -> tuple[str, ...]:
    names = config.get("id2label") or {}
    return tuple(str(names.get(str(index), f"LABEL_{index}")) for index in range(len(names) or len(weight)))


def _word_table(tensors: Tensors, prefix: str, config: TextConfig) -> str:
    """Returns the name under which the checkpoint keeps the word embeddings that its stacks share."""
    read = _WORD_TABLES if config.decoder else _WORD_TABLES[:2]
    stored = {name: tensors[key] for name in _WORD_TABLES if (key := f"{prefix}{name}.weight") in tensors}
    if not stored:
        raise HalluError(f"the checkpoint has no word embeddings ({prefix}shared.weight)")
    chosen, table = next(iter(stored.items()))
    if untied := [
        name for name in read if not np.array_equal(stored.get(name, table), table, equal_nan=True)
    ]:
        raise HalluError(f"{untied[0]} differs from {chosen}; only a model that ties them is supported")
    return chosen


def _unread(config: TextConfig, prefix: str) -> list[str]:
    """Returns patterns for the tensors that may be dropped."""
    source = re.escape(prefix)
    unread = [_OTHER_HEADS, _BUFFERS, _CLASS_WEIGHTS, rf"{source}pooler\.dense\.(weight|bias)"]
    match config.encoder.family:
        case "deberta":  # DeBERTa-v3's pre-training left an absolute position table that is never added.
            unread.append(rf"{source}embeddings\.(position_embeddings\._?weight|word_embeddings\._weight)")
        case "modernbert":
            unread.append(r"decoder\..*" if config.labels else r"(head|decoder)\..*")
        case "bart" | "t5":
            unread.append(rf"{source}(en|de)coder\.embed_tokens\.weight")
            old_table = r".*EncDecAttention\.relative_attention_bias\.weight"  # Never read.
            unread.append(old_table if config.decoder else rf"{source}decoder\..*")
    return unread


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
    settings = {
        "architectures": [name],
        **transformers_config(encoder),
        **_head_settings(config),
        **_decoder_settings(config),
    }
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
    return Export(f"transformers' {name}", chosen, tuple(notes), _usage(component, name))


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


def _head_settings(config: TextConfig) -> dict[str, Any]:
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


def _decoder_settings(config: TextConfig) -> dict[str, Any]:
    decoder, is_bart = config.decoder, config.encoder.family == "bart"
    if decoder is None:
        return {"decoder_layers": 0} if is_bart else {}
    ids = {"decoder_start_token_id": decoder.start_id, "eos_token_id": decoder.end_id}
    if is_bart:
        sizes = {"layers": decoder.layers, "attention_heads": decoder.heads, "ffn_dim": decoder.mlp_width}
        return ids | {f"decoder_{key}": value for key, value in sizes.items()}
    scaling = dict.fromkeys(["tie_word_embeddings", "scale_decoder_outputs"], decoder.scaled)
    return ids | scaling | {"num_decoder_layers": decoder.layers}
