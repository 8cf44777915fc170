"""Holds the `--set` values of published claim checkers whose configs do not say how they are run.

The facts come from MiniCheck's `inference.py`, HHEM's `modeling_hhem_v2.py` and LettuceDetect's `detectors`.
"""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hallu_jax.convert.conversion import Options, TorchCheckpoint
from hallu_jax.convert.state_dict import read_config
from hallu_jax.convert.tokenizer import find_tokenizer
from hallu_jax.io import hub

_MINICHECK = {"supported_label": "1", "premise": "document"}
PEERS: dict[str, dict[str, str]] = {
    "none": {},
    # MiniCheck cuts a document into 500 words for T5 and 400 tokens for the others, and adds the claim.
    "minicheck-flan-t5": {
        **_MINICHECK,
        "answer_ids": "3,209",
        "template": "predict: {premise}</s>{claim}",
        "max_length": "768",
    },
    "minicheck-roberta": {**_MINICHECK, "template": "{premise}</s>{claim}", "max_length": "448"},
    "minicheck-deberta": {**_MINICHECK, "template": "{premise}[SEP]{claim}", "max_length": "448"},
    "hhem": {
        "classifies": "sequence",
        "supported_label": "1",
        "premise": "document",
        "claim": "whole",
        "template": "<pad> Determine if the hypothesis is true given the premise?\n\n"
        "Premise: {premise}\n\nHypothesis: {claim}",
        "max_length": "4096",
    },
    "lettucedetect": {
        "supported_label": "0",
        "template": "Summarize the following text:\n{premise}\noutput:",
        "question_template": "Briefly answer the following question:\n{question}\nBear in mind that your "
        "response should be strictly based on the following {count} passages:\n{premise}\nIn case the "
        "passages do not contain the necessary information to answer the question, please reply with: "
        '"Unable to answer based on given passages."\noutput:',
        "passage_template": "passage {number}: {passage}",
        "group_passages": "true",
        "max_length": "4096",
    },
}
_NAMES = {
    **{peer: peer for peer in PEERS if peer.startswith("minicheck")},
    "lettucedetect": r"lettuce.*-(en\b|v2-mmbert)",  # Those for one other language have other prompts.
}
_HHEM_FOUNDATION = "google/flan-t5-base"


def is_hhem(config: Mapping[str, Any]) -> bool:
    return str(config.get("model_type")).startswith("HHEMv2")


def as_published(source: TorchCheckpoint, options: Options) -> TorchCheckpoint:
    """Returns the checkpoint as transformers would have it, and makes the peer's values the defaults."""
    config = source.config or {}
    named = (peer for peer, pattern in _NAMES.items() if re.search(pattern, source.name.lower()))
    peer = options.get("peer", "hhem" if is_hhem(config) else next(named, "none"), str, PEERS)
    options.defaults |= PEERS[peer]
    if not (peer == "hhem" and is_hhem(config)):
        return source
    if prompt := config.get("prompt"):
        options.defaults["template"] = prompt.replace("{text1}", "{premise}").replace("{text2}", "{claim}")
    # Its own config has only the name of the T5 that gives its sizes and its vocabulary.
    foundation = config.get("foundation", _HHEM_FOUNDATION)
    folder = Path(foundation) if Path(foundation).is_dir() else hub.download(foundation, weights=False)
    return dataclasses.replace(
        source,
        config=read_config(folder / "config.json") | {"id2label": {"0": "hallucinated", "1": "consistent"}},
        tokenizer=source.tokenizer or find_tokenizer(folder),
    )
