"""Undoing Penn Treebank tokenisation, in which news corpora are often published."""

import re

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_RULES = [
    (r" (n't|'s|'re|'ve|'ll|'d|'m)\b", r"\1"),
    (r"`` ?| ?''", '"'),
    (r"` ?| '(?!\w)", "'"),
    (r" ([,;:!?%)\]}]|\.(?![\w.]))", r"\1"),
    (r"([(\[{$£€#]) ", r"\1"),
    (r"(?<!\.)\.\.(?!\.)", "."),  # An abbreviation that ends a sentence was given a second stop.
]


def detokenise(text: str) -> str:
    """Ordinary spacing, quotes and brackets. Text that was not tokenised comes back as it is."""
    spaced, attached = len(re.findall(r" [.,](?!\S)", text)), len(re.findall(r"[a-z]{4}[.,](?!\S)", text))
    if spaced <= attached:
        return text
    for name, bracket in _BRACKETS.items():
        text = text.replace(name, bracket)
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text)
    return text
