"""Writes the records in a context as sentences that keep their keys: `store: Alder; orders: 100.`"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

from hallu_jax.claims.text.rewriting import Edit, Piece, apply_edits
from hallu_jax.claims.text.tables import as_sentence, row_pieces

MAX_DEPTH = 40

_TOKEN = re.compile(
    r"""\s*+(?:(?P<mark>[\[\]{}(),:])
    |(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')
    |(?P<atom>[-+]?\d[\d.]*+(?:[eE][-+]?\d+)?|(?:true|false|null|True|False|None|NaN|nan|-?Infinity)\b
        |[A-Za-z][\w.]{0,40}\([^()]{0,200}\)))""",  # The last is an object such as Decimal('1.5').
    re.VERBOSE | re.DOTALL,
)
_CLOSING = {"{": "}", "[": "]", "(": ")"}
# A longer record is split, so that each part stays one candidate for evidence.
SENTENCE_CHARACTERS = 300
IMAGE_NAME = re.compile(r"\.(?:png|jpe?g|gif|svg|webp)\b", re.IGNORECASE)

_OPENING = re.compile(r"(?:^|(?<=:))[^\S\n]{0,40}(?=[\[{])", re.MULTILINE)
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\x[0-9a-fA-F]{2}|\\.")
_WORD_BREAK = re.compile(r"_+|(?<=[a-z]{2})([A-Z](?=[a-z])|(?=[A-Z]))")
_HOURS = re.compile(r"\d\d?:\d\d?(?:-\d\d?:\d\d?)")
_ATOMS = {"true": "yes", "false": "no", "null": "unknown", "none": "unknown", "nan": "unknown"}
_NAMING_KEY = re.compile(r"(?:^| )(?:name|title|category|date|dt txt)$", re.IGNORECASE)
_LABEL_CHARACTERS = 60

Sentence = list[Piece]


@dataclass(frozen=True)
class Node:
    """Holds a value at `text[start:end]`. A record has a key for each of its items."""

    kind: Literal["record", "list", "string", "atom"]
    start: int
    end: int
    items: list["Node"] = field(default_factory=list)
    keys: list["Node"] = field(default_factory=list)


class NotLiteralError(ValueError):
    """The text stops being a literal at `offset`."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


def parse_literal(text: str, start: int, end: int, depth: int = 0) -> Node:
    """Parses the JSON or Python literal at `start`, with the offsets that `json` and `ast` do not give."""
    token = _TOKEN.match(text, start, end)
    if token is None or depth > MAX_DEPTH or (token["mark"] and token["mark"] not in _CLOSING):
        raise NotLiteralError(start)
    if not token["mark"]:
        return Node("string", *token.span("string")) if token["string"] else Node("atom", *token.span("atom"))

    is_record, closing = token["mark"] == "{", _CLOSING[token["mark"]]
    keys, items, at = [], [], token.end()
    while not (closed := _after(closing, text, at, end)):
        if is_record:
            keys.append(parse_literal(text, at, end, depth + 1))
            if not (at := _after(":", text, keys[-1].end, end)):
                raise NotLiteralError(keys[-1].end)
        items.append(parse_literal(text, at, end, depth + 1))
        at = _after(",", text, items[-1].end, end) or items[-1].end
    return Node("record" if is_record else "list", token.start("mark"), closed, items, keys)


def _after(mark: str, text: str, start: int, end: int) -> int:
    """Returns the offset after `mark` if it comes next, or else 0."""
    while start < end and text[start].isspace():
        start += 1
    return start + 1 if text.startswith(mark, start, end) else 0


def record_edits(text: str, start: int, end: int, *, keep_images: bool) -> Iterator[Edit]:
    """Yields edits for the records in `text[start:end]` that fill it, start a line or follow a colon."""
    at = start
    while opening := _OPENING.search(text, at, end):
        try:
            node = parse_literal(text, opening.end(), end)
        except NotLiteralError as error:
            at = max(error.offset, opening.end() + 1)
            continue
        at = node.end
        is_all = (
            node.start - start < 100 and end - at < 100 and len(text[start:end].strip()) == at - node.start
        )
        if node.items and (is_all or "record" in (node.kind, node.items[0].kind)):
            sentences = _Writer(text, keep_images).sentences(node, ())
            pieces = [piece for each in sentences for piece in (Piece("\n\n"), *as_sentence(each))]
            if pieces:
                yield Edit(node.start, node.end, pieces[1:] if is_all else [*pieces, Piece("\n\n")])


class _Writer:
    """Writes the values of one text. The addresses of images cost many tokens, and few claims need them."""

    def __init__(self, text: str, keep_images: bool) -> None:
        self._text, self._keep_images = text, keep_images

    def sentences(self, node: Node, path: tuple[str, ...]) -> Iterator[Sentence]:
        """Yields a value's sentences. Each starts with the end of `path`, which says whose value it is."""
        if header := self._header(node):
            for row in node.items[1:]:
                yield [*_lead(path), *row_pieces(header, [self._inline(cell) for cell in row.items])]
            return
        label = self._label(node)
        inner = (*path, label) if label else path
        sentence: Sentence = []
        lead = _lead(path)
        for key, item in zip_longest(node.keys, node.items):
            pieces = self._member(key, item) if self._is_flat(item) else []
            is_row = key is None and item.kind in ("record", "list") and not self._is_pair(item)
            is_split = not self._is_flat(item) or (bool(item.items) and _length(pieces) > SENTENCE_CHARACTERS)
            if sentence and (is_split or is_row or _length(sentence + pieces) > SENTENCE_CHARACTERS):
                yield lead + sentence
                sentence, lead = [], _lead(inner)
            if is_split:
                yield from self.sentences(item, (*inner, self._key(key).text) if key else inner)
            elif is_row and pieces:
                yield lead + pieces
            elif pieces:
                sentence += [Piece("; " if key or item.items else ", "), *pieces] if sentence else pieces
        if sentence:
            yield lead + sentence

    def _is_flat(self, node: Node) -> bool:
        """Returns whether it may be written within a sentence: it is not long, and no list of rows."""
        if (
            node.kind == "list"
            and sum(bool(item.items) and not self._is_pair(item) for item in node.items) > 1
        ):
            return False
        is_long = bool(node.items) and node.end - node.start > 10 * SENTENCE_CHARACTERS
        return not is_long and all(self._is_flat(item) for item in node.items if item.items)

    def _member(self, key: Node | None, item: Node) -> Sentence:
        value = self._inline(item)
        if key is None or not value:
            return value
        if item.kind == "record" or (item.items and item.items[0].kind == "record"):
            return [self._key(key), Piece(" ("), *value, Piece(")")]
        return [self._key(key), Piece(": "), *value]

    def _inline(self, node: Node) -> Sentence:
        if not node.items:
            return self._scalar(node)
        if self._is_pair(node):
            name, value = (self._inline(item) for item in node.items)
            return [*name, Piece(": "), *value] if "".join(piece.text for piece in name).strip() else value
        pieces: Sentence = []
        for key, item in zip_longest(node.keys, node.items):
            if member := self._member(key, item):
                pieces += [Piece("; " if key or item.items else ", "), *member] if pieces else member
        return pieces

    def _scalar(self, node: Node) -> Sentence:
        raw = self._text[node.start : node.end]
        if node.kind == "atom":
            return [Piece(_ATOMS.get(raw.lower(), raw), node.start, node.end)]
        if node.kind != "string":
            return [Piece("none", node.start, node.end)]
        if len(raw) == 2:  # A field left blank says nothing, unlike an empty list.
            return [Piece(_ATOMS["null"], node.start, node.end)]
        start, end = node.start + 1, node.end - 1
        if not self._keep_images and raw.startswith("http", 1) and " " not in raw and IMAGE_NAME.search(raw):
            return []
        if _HOURS.fullmatch(self._text, start, end):  # Some exports write 9:00 as 9:0.
            return [Piece(re.sub(r":(\d)\b", r":0\1", raw[1:-1]), start, end)]
        if "\\" not in raw:
            return [Piece(raw[1:-1], start, end)]
        escapes = (Edit(*m.span(), _unescaped(m[0])) for m in _ESCAPE.finditer(self._text, start, end))
        return apply_edits(self._text, escapes, start, end)

    def _string(self, node: Node) -> str:
        return "".join(piece.text for piece in self._scalar(node))

    def _key(self, key: Node) -> Piece:
        words = _WORD_BREAK.sub(lambda initial: f" {(initial[1] or '').lower()}", self._string(key))
        return Piece(words.strip(), key.start, key.end)

    def _is_pair(self, node: Node) -> bool:
        """Returns whether it is a record such as {"name": "Weight", "value": "205 g"}."""
        names = [self._text[key.start + 1 : key.end - 1] for key in node.keys[:3]]
        return names in (["name", "value"], ["key", "value"])

    def _label(self, node: Node) -> str:
        """Returns the value that tells a record from others, for the parts that are split from it."""
        members = zip(node.keys, node.items, strict=False)
        short = [(k, v) for k, v in members if not v.items and v.end - v.start <= _LABEL_CHARACTERS]
        named = [value for key, value in short if _NAMING_KEY.search(self._key(key).text)]
        if named:
            return self._string(named[0])
        is_first = short and short[0][1] is node.items[0]
        return f"{self._key(short[0][0]).text} {self._string(short[0][1])}" if is_first else ""

    def _header(self, node: Node) -> list[str]:
        """Returns the header of a table that is given as lists: a first row of names above other values."""
        if node.kind != "list" or len(node.items) < 2 or any(row.kind != "list" for row in node.items):
            return []
        first, second = node.items[:2]
        is_named = all(cell.kind == "string" for cell in first.items)
        has_values = any(cell.kind != "string" for cell in second.items)
        return [self._key(cell).text for cell in first.items] if is_named and has_values else []


def _lead(path: tuple[str, ...]) -> Sentence:
    return [Piece(", ".join(name[:_LABEL_CHARACTERS] for name in path[-2:]) + ": ")] if path else []


def _length(pieces: Sentence) -> int:
    return sum(len(piece.text) for piece in pieces)


def _unescaped(escape: str) -> str:
    if escape.startswith("\\u") and len(escape) > 2:
        return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", "replace")
    if len(escape) == 4:
        return chr(int(escape[2:], 16))
    return " " if escape[1] in "nrtbf" else escape[1]
