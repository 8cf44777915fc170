"""The loaded speaker, its tokenizer, and the paper's baseline that scores words by their probability."""

import dataclasses
import functools
import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Bool, Int
from tokenizers import Tokenizer, models

from hallu_jax.convert.conversion import Options
from hallu_jax.errors import HalluError, RowError, or_error
from hallu_jax.inference.batching import run_by_shape
from hallu_jax.inference.tokens import TextTokenizer
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.models.base import Batch
from hallu_jax.models.generation import Generated, Sampling, generate
from hallu_jax.models.speaker import Speaker, SpeakerConfig
from hallu_jax.navigation.base_detector import Assessment, NetworkDetector, open_model
from hallu_jax.navigation.graph import Buildings, Route
from hallu_jax.navigation.inputs.instructions import NOTHING_TO_READ, TextEncoder, pad_rows
from hallu_jax.navigation.inputs.steps import StepEncoder
from hallu_jax.navigation.rows import MARKER_PATTERN, Instruction
from hallu_jax.navigation.settings import NetworkSettings
from hallu_jax.results import Span

KIND, NETWORK = "navigation_speaker", "speaker"

Offsets = list[tuple[int, int]]

_WORD = re.compile(r"\w+|[^\w\s]")
_CONTROL_TOKEN = re.compile(r"\[\w+\]|</?\w+>")
_NO_SPACE_BEFORE, _NO_SPACE_AFTER = frozenset(".,;:!?)'-/"), frozenset("('-/")

MAX_LENGTH = 200  # Tokens, as in the authors' code.
# A batch runs as long as its longest row, and each token reads the whole cache. So all rows are first
# written in a short one, and the few that outgrow it are written again.
_FIRST_LENGTH = 56


class Token(NamedTuple):
    """A token's place in the text, and its log-probability."""

    start: int
    end: int
    id: int
    log_probability: float


@dataclass(frozen=True)
class Description:
    """An instruction, with the speaker's probability of each token given the path and the tokens before."""

    text: str
    tokens: tuple[Token, ...]  # The end token is the last, and covers no text.
    finished: bool = True  # False if writing stopped at the length limit, before an end token.

    @property
    def log_probability(self) -> float:
        return sum(token.log_probability for token in self.tokens)

    @property
    def words(self) -> list[Span]:
        """Returns the words of the text, with each mark of punctuation as a word of its own."""
        return [Span(*match.span(), match[0]) for match in _WORD.finditer(self.text)]

    def probability(self, span: Span) -> float:
        """Returns the product of the probabilities of the span's tokens."""
        inside = [t.log_probability for t in self.tokens if t.start < span.end and t.end > span.start]
        if not inside:
            raise RowError(NOTHING_TO_READ)
        return math.exp(sum(inside))


class SpeakerTokenizer(TextEncoder):
    """Encodes and decodes, for WordPiece and SentencePiece vocabularies."""

    def __init__(self, tokenizer: Tokenizer | None, config: SpeakerConfig) -> None:
        if tokenizer is None:
            raise HalluError(
                "the speaker has no vocabulary; convert it again with --tokenizer google-t5/t5-small"
            )
        if not isinstance(tokenizer.model, models.WordPiece | models.Unigram):
            raise HalluError("a speaker's vocabulary must be WordPiece, like BERT's, or T5's SentencePiece")
        self.tokenizer, self._config, self.max_length = tokenizer, config, config.text.max_length
        self._word_pieces = isinstance(tokenizer.model, models.WordPiece)
        self._uncased = tokenizer.encode("Walk").ids == tokenizer.encode("walk").ids
        bare = Tokenizer.from_str(tokenizer.to_str())
        bare.post_processor = None
        self._reader = TextTokenizer(bare)

    def encode(self, text: str) -> Int[np.ndarray, "T"]:
        return self.tokenize(text)[0]

    def tokenize(self, text: str) -> tuple[Int[np.ndarray, "T"], Offsets]:
        """Returns the ids, with the end token, and their offsets. The authors' markers are passed over."""
        self.check_size(text)
        # A marker goes with the space that set it off, so that "left [unused1]." reads as "left."
        hidden = re.sub(r"(?<=\[unused0\]) +| +(?=\[unused1\])", lambda m: "\0" * len(m[0]), text)
        hidden = MARKER_PATTERN.sub(lambda marker: "\0" * len(marker[0]), hidden)
        places = [place for place, character in enumerate(hidden) if character != "\0"] + [len(text)]
        plain = hidden.replace("\0", "")
        (encoding,) = self._reader.encode([plain])
        self.check_length(len(encoding) + 1)
        offsets = [_trimmed(plain, *each) for each in encoding.offsets]
        offsets = [(places[start], places[max(end - 1, start)] + 1) for start, end in offsets]
        return np.array([*encoding.ids, self._config.end_id], np.int32), [*offsets, (len(text), len(text))]

    def decode(self, ids: Sequence[int]) -> tuple[str, Offsets]:
        """Returns the text and each token's offsets. An uncased vocabulary's sentences get their capitals."""
        text, offsets = "", []
        for index in ids:
            piece = "" if index == self._config.end_id else self._spaced(index, text[-1:])
            if self._uncased and text[-1:] in ".!?" and piece.startswith(" ") and piece.isascii():
                piece = piece[:2].upper() + piece[2:]
            piece = piece if text else piece.lstrip()
            offsets.append((len(text), len(text) + len(piece)))
            text += piece
        return text, [_trimmed(text, *each) for each in offsets]

    def allowed_tokens(self) -> Bool[np.ndarray, "W"]:
        """Returns a mask of what may be written: not padding, "unknown", markers or unused embedding rows."""
        allowed = np.zeros(self._config.text.vocab_size, bool)
        for token, index in self.tokenizer.get_vocab().items():
            allowed[index] = not _CONTROL_TOKEN.fullmatch(token)
        allowed[self._config.end_id] = True
        return allowed

    def _spaced(self, index: int, last: str) -> str:
        token = self.tokenizer.id_to_token(index) or ""
        if not self._word_pieces:
            return token.replace("\N{LOWER ONE EIGHTH BLOCK}", " ")
        joined = token.startswith("##") or token in _NO_SPACE_BEFORE or last in _NO_SPACE_AFTER
        return token.removeprefix("##") if joined else f" {token}"


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    """Returns offsets without leading spaces. A token that only starts a word covers its first letter."""
    start = len(text) - len(text[start:].lstrip())
    return start, min(max(end, start + 1), len(text))


class SpeakerModel:
    """Writes instructions for routes, and scores given ones. Bad input gives a `RowError` in its place."""

    def __init__(self, folder: ModelFolder, *, connectivity: str | Path, observations: str | Path) -> None:
        if folder.kind != KIND:
            raise HalluError(f"the model is of kind '{folder.kind}', which is not a speaker")
        settings = folder.settings_as(NetworkSettings)
        model, seen = open_model(folder, NETWORK, SpeakerConfig, observations)
        self.paths = StepEncoder(Buildings(connectivity), seen, settings, model.config.steps)
        self._model, self.tokenizer = model, SpeakerTokenizer(model.tokenizer, model.config)
        network = cast(Speaker, model.module)
        self._generate = model.jit_on_devices(functools.partial(generate, network), static_argnames="length")
        self._log_probs = model.compiled(lambda outputs: outputs.label_log_probs)

    def score(
        self, texts: Sequence[str], routes: Sequence[Route], *, batch_size: int | None = None
    ) -> list[Description | RowError]:
        tokenize = functools.cache(self.tokenizer.tokenize)

        def encode(index: int) -> list[Batch]:
            ids, _ = tokenize(texts[index])
            labels, _ = pad_rows([ids], self.tokenizer.padded_length(len(ids)))
            return [self.paths.padded(routes[index]) | {"labels": labels}]

        def decode(index: int, rows: list[np.ndarray]) -> Description:
            return Description(texts[index], _tokens(*tokenize(texts[index]), *rows))

        size = batch_size or self.paths.batch_size
        return run_by_shape(self._log_probs, range(len(texts)), encode, decode, size)

    def describe(
        self,
        routes: Sequence[Route],
        *,
        seeds: Sequence[int] | None = None,
        temperature: float = 1.0,
        top_p: float = 1.0,
        max_length: int = MAX_LENGTH,
        batch_size: int | None = None,
    ) -> list[Description | RowError]:
        """Writes greedily, or samples given a seed for each route. A sample depends on those two alone."""
        limit = self._model.config.text.max_length
        if not (0 < temperature < math.inf and 0 < top_p <= 1 and 1 <= max_length <= limit):
            raise HalluError(
                f"the temperature must be above 0, top-p above 0 and at most 1, and the length from 1 to "
                f"{limit}; they are {temperature:g}, {top_p:g} and {max_length}"
            )
        if seeds is not None and len(seeds) != len(routes):
            raise HalluError(f"there are {len(routes)} routes and {len(seeds)} seeds; give one seed for each")
        allowed, size = self.tokenizer.allowed_tokens(), batch_size or self.paths.batch_size

        def encode(index: int) -> list[Batch]:
            key = {} if seeds is None else {"key_data": _key_data(routes[index], seeds[index])[None]}
            return [self.paths.padded(routes[index]) | key]

        def write(indices: Sequence[int], length: int) -> list[Description | RowError]:
            def run(batch: Batch) -> Generated:
                if seeds is None:
                    return self._generate(batch, None, allowed, length=length)
                keys = jax.random.wrap_key_data(batch["key_data"], impl="threefry2x32")
                return self._generate(batch, Sampling(keys, temperature, top_p), allowed, length=length)

            return run_by_shape(run, indices, encode, self._description, size)

        written = write(range(len(routes)), min(max_length, _FIRST_LENGTH))
        if max_length > _FIRST_LENGTH:
            cut = [i for i, each in enumerate(written) if isinstance(each, Description) and not each.finished]
            for index, whole in zip(cut, write(cut, max_length), strict=True):
                written[index] = whole
        return written

    def _description(self, _: int, rows: list[Generated]) -> Description:
        (written,) = rows
        if not np.isfinite(written.log_probs).all():
            raise RowError("the model gave a probability that is not a number")
        (ends,) = np.nonzero(written.ids == self._model.config.end_id)
        ids = np.asarray(written.ids[: ends[0] + 1] if len(ends) else written.ids)
        text, offsets = self.tokenizer.decode(ids.tolist())
        return Description(text, _tokens(ids, offsets, np.asarray(written.log_probs)), bool(len(ends)))


def _key_data(route: Route, seed: int) -> np.ndarray:
    return np.array([zlib.crc32(ascii(route).encode()), seed % 2**32], np.uint32)


def _tokens(ids: np.ndarray, offsets: Offsets, log_probs: np.ndarray) -> tuple[Token, ...]:
    rows = zip(offsets, ids.tolist(), log_probs[: len(ids)].tolist(), strict=True)
    return tuple(Token(*place, index, log_prob) for place, index, log_prob in rows)


class SpeakerDetector(NetworkDetector):
    """Scores a word by 1 minus its probability under the speaker."""

    def __init__(self, folder: ModelFolder, *, connectivity: Path, observations: Path) -> None:
        super().__init__(folder, connectivity=connectivity)
        self.speaker = speaker = SpeakerModel(folder, connectivity=connectivity, observations=observations)
        self.buildings, self.paths, self.texts = speaker.paths.buildings, speaker.paths, speaker.tokenizer

    def assess(self, instructions: Sequence[Instruction], batch_size: int | None) -> list[Assessment]:
        texts, routes = [each.text for each in instructions], [each.route for each in instructions]
        scored = zip(instructions, self.speaker.score(texts, routes, batch_size=batch_size), strict=True)
        return [
            given if isinstance(given, RowError) else or_error(_scores, each, given) for each, given in scored
        ]


def _scores(instruction: Instruction, description: Description) -> list[float]:
    return [1 - description.probability(span) for span in instruction.spans]


def converted_speaker(folder: ModelFolder, options: Options) -> ModelFolder:
    settings = NetworkSettings(observations="views").model_dump(mode="json")
    threshold = options.threshold(0.42, "the paper's, for the probability of a word")
    return dataclasses.replace(folder, settings=settings, threshold=threshold)
