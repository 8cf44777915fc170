"""Parses the labels of a user's file. True is hallucinated."""

import re
import unicodedata
from typing import Any

from hallu_jax.errors import HalluError, RowError

_HALLUCINATED = frozenset(
    {"hallucinated", "hallucination", "incorrect", "inconsistent", "unfaithful", "unsupported", "nonfactual"}
    | {"refutes", "refuted", "contradiction", "contradicted", "neutral", "notenoughinfo", "notentailment"}
    | {"notsupported", "notfactual", "notfaithful", "notentailed", "ungrounded"}
)
_FAITHFUL = frozenset(
    {"faithful", "correct", "consistent", "supports", "supported", "factual", "entailment", "entailed"}
    | {"nonhallucinated", "nothallucinated", "nohallucination", "grounded"}
)
# These answer a question that differs between data sets: "is it faithful?" or "is it wrong?".
_BARE = {"1": True, "true": True, "yes": True, "y": True, "0": False, "false": False, "no": False, "n": False}
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?"})


def parse_label(value: Any, hallucinated_label: str | None = None) -> bool:
    """Returns whether `value` marks a hallucination.

    `hallucinated_label` is the file's label for one. Its opposite is then faithful; where it has no
    known opposite, every other label is.
    """
    label = _spelling(value)
    chosen = None if hallucinated_label is None else _spelling(hallucinated_label)
    if label == chosen:
        return True
    if label in _MISSING:
        raise RowError("the label is missing")
    if chosen in _BARE:
        if label in _BARE:
            return _BARE[label] == _BARE[chosen]
    elif chosen in _FAITHFUL:
        raise HalluError(f"--hallucinated-label is {hallucinated_label!r}, which means not hallucinated")
    elif chosen is not None and chosen not in _HALLUCINATED:
        return False
    if label in _HALLUCINATED or label in _FAITHFUL:
        return label in _HALLUCINATED
    if label in _BARE:
        raise HalluError(
            f"the label {value!r} means opposite things in different data sets; "
            "say which value marks a hallucination with --hallucinated-label"
        )
    raise RowError(f"the label {str(value)[:40]!r} is not understood; see --hallucinated-label")


def _spelling(value: Any) -> str:
    """Returns one spelling for 1, "1.0" and " 1", and one for "Non-hallucinated" and "non_hallucinated"."""
    text = unicodedata.normalize("NFKC", str(value)).strip().lower().removesuffix(".")
    if re.fullmatch(r"-?\d+([.,]0*)?", text):
        return re.split(r"[.,]", text)[0]
    return re.sub(r"[\s_-]+", "", text)
