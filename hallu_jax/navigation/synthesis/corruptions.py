"""Makes contrastive pairs by corrupting correct instructions: Zhao et al. (2023), section 4.3."""

import itertools
import logging
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hallu_jax.errors import HalluError
from hallu_jax.navigation.candidates import DIRECTIONS, ROOMS, Candidate, find_all_candidates, normal_form
from hallu_jax.navigation.rows import mark
from hallu_jax.results import Span

# The other kinds are named after the type of the replaced word.
INSERTION, LANDMARK, REPETITION = "insertion", "landmark", "repetition"

_SENTENCE = re.compile(r"\S.*?(?:[.!?]+(?=\s)|(?=\s*\Z))", re.DOTALL)
_CLAUSE_BREAK = re.compile(r"(?:(?<!\s)\s+)?(?:[.,;:!?](?!\d)|\b(?:and|then)\b(?!-)|\Z)\s*", re.IGNORECASE)

Edits = dict[Candidate, str]
Setting = tuple[str, ...]  # The two words before a landmark.

SECOND_CORRUPTION = 0.5  # The paper's probability.
OWN_SENTENCE = 0.5  # How often an inserted sentence repeats one of the same instruction.
CLAUSE_WORDS = range(2, 7)  # The length of a clause that a speaker model repeats.
_ATTEMPTS = 4  # On one instruction, before moving to the next.
_PATIENCE = 500  # Instructions in a row that give nothing new, after which the corpus counts as used up.

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceInstruction:
    """A correct instruction with its candidate words, to make pairs from."""

    text: str
    candidates: Sequence[Candidate]

    @cached_property
    def sentences(self) -> list[Span]:
        return [Span(*match.span(), match.group()) for match in _SENTENCE.finditer(self.text)]

    @cached_property
    def clauses(self) -> list[Span]:
        edges = [0, *(edge for match in _CLAUSE_BREAK.finditer(self.text) for edge in match.span())]
        return [Span(a, b, self.text[a:b]) for a, b in zip(edges[::2], edges[1::2], strict=False) if a < b]

    @cached_property
    def landmarks(self) -> list[tuple[Setting, Candidate]]:
        words = [word for word in self.candidates if word.type in ("room", "object")]
        return [(tuple(self.text[: word.start].lower().split()[-2:]), word) for word in words]

    def candidates_in(self, sentence: Span) -> list[Candidate]:
        return [word for word in self.candidates if sentence.start <= word.start < word.end <= sentence.end]


class ContrastivePair(NamedTuple):
    """A pair of instructions with one marked word each: correct in `positive`, hallucinated in `negative`."""

    positive: str
    negative: str
    kind: str


def replace_word(original: SourceInstruction, rng: random.Random, *, twice: bool) -> ContrastivePair | None:
    """Makes an intrinsic hallucination, or None if the word drawn cannot be replaced.

    `twice` also corrupts another, unmarked word, alike in both instructions.
    """
    first = _corruption(original.candidates, rng)
    if not first:
        return None
    target = next(iter(first))
    second: Edits = {}
    if twice:
        second = _corruption([word for word in original.candidates if word not in first], rng)
        if not second:
            return None
    positive = _rewrite(original.text, second, marked=target)
    return ContrastivePair(positive, _rewrite(original.text, first | second, marked=target), target.type)


def replace_landmark(
    original: SourceInstruction, written: Mapping[Setting, Sequence[str]], rng: random.Random
) -> ContrastivePair | None:
    """Replaces a room or object with one that people write after the same words, so the text stays fluent.

    `written` has each landmark as often as it was written.
    """
    if not original.landmarks:
        return None
    setting, word = rng.choice(original.landmarks)
    other = rng.choice(written[setting])
    if other in {normal_form(each.text) for each in original.candidates}:
        return None
    edits: tuple[Edits, Edits] = {}, {word: _cased(other, like=word.text)}
    positive, negative = (_rewrite(original.text, each, marked=word) for each in edits)
    return ContrastivePair(positive, negative, LANDMARK)


def insert_sentence(
    original: SourceInstruction, donor: SourceInstruction, rng: random.Random, *, in_both: bool
) -> ContrastivePair | None:
    """Makes an extrinsic hallucination by inserting one of `donor`'s sentences, with a word of it marked.

    The positive marks the word that was repeated or, for another instruction's sentence, the original's
    nearest candidate. With `in_both` it has the sentence too, so that only the mark tells them apart.
    """
    if not (original.candidates and donor.candidates):
        return None
    sentence = rng.choice(donor.sentences)
    if not (words := donor.candidates_in(sentence)):
        return None
    word = rng.choice(words)
    position = rng.randrange(len(original.sentences))
    # Of two equal neighbours, it is the second that a reader calls the repetition.
    for following in itertools.islice(original.sentences, position + 1, None):
        if normal_form(following.text) != normal_form(sentence.text):
            break
        position += 1
    cut = original.sentences[position].end

    head = _closed(original.text[:cut]) + " "
    longer = head + _closed(sentence.text) + original.text[cut:]
    start = len(head) + word.start - sentence.start
    negative = mark(longer, start, start + len(word.text))

    counterpart = word if donor is original else _nearest(original.candidates, start, like=word)
    shift = len(longer) - len(original.text) if in_both and counterpart.start >= cut else 0
    positive = mark(longer if in_both else original.text, counterpart.start + shift, counterpart.end + shift)
    return ContrastivePair(positive, negative, INSERTION)


def repeat_clause(original: SourceInstruction, rng: random.Random) -> ContrastivePair | None:
    """Says a short clause again, at once or up to two clauses later, as speaker models do.

    Both instructions have the repetition. The positive marks a word of the clause, and the negative its copy.
    """
    said = Counter(normal_form(clause.text) for clause in original.clauses)
    short = [
        (index, clause)
        for index, clause in enumerate(original.clauses)
        if len(clause.text.split()) in CLAUSE_WORDS and original.candidates_in(clause)
        if said[normal_form(clause.text)] == 1  # Otherwise it would be unclear which copy is wrong.
    ]
    if not short:
        return None
    index, clause = rng.choice(short)
    word, cut = rng.choice(original.candidates_in(clause)), rng.choice(original.clauses[index:][:3]).end
    joint, first = rng.choice((" and ", ". ")), clause.text[0]
    if first.isascii() and not clause.text[:2].isupper():  # Other letters may change length with their case.
        first = first.upper() if joint == ". " else first.lower()
    longer = original.text[:cut] + joint + first + clause.text[1:] + original.text[cut:]
    shift = cut + len(joint) - clause.start
    positive, negative = (mark(longer, word.start + each, word.end + each) for each in (0, shift))
    return ContrastivePair(positive, negative, REPETITION)


def _corruption(words: Sequence[Candidate], rng: random.Random) -> Edits:
    """Returns edits that falsify one of `words`, which comes first. An object trades places with another."""
    if not words:
        return {}
    word = rng.choice(words)
    phrase = normal_form(word.text)
    if word.type == "object":
        others = [other for other in words if other.type == "object" and normal_form(other.text) != phrase]
        if not others:
            return {}
        other = rng.choice(others)
        return {word: _cased(other.text, like=word.text), other: _cased(word.text, like=other.text)}
    # Nouns such as "turn" count as directions but have no group.
    group = ROOMS if word.type == "room" else DIRECTIONS.get(phrase, ())
    options = [option for option in group if option != phrase]
    return {word: _cased(rng.choice(options), like=word.text)} if options else {}


def _rewrite(text: str, edits: Edits, *, marked: Candidate) -> str:
    for word in sorted({*edits, marked}, key=lambda word: -word.start):
        new = edits.get(word, word.text)
        text = text[: word.start] + (mark(new, 0, len(new)) if word == marked else new) + text[word.end :]
    return text


def _nearest(words: Sequence[Candidate], offset: int, *, like: Candidate) -> Candidate:
    """Returns the nearest word, of the same type if possible, so that the type does not betray the label."""
    return min(words, key=lambda word: (word.type != like.type, abs(word.start - offset)))


def _cased(word: str, *, like: str) -> str:
    return word.capitalize() if like[0].isupper() else word.lower()


def _closed(sentence: str) -> str:
    return sentence if sentence.endswith((".", "!", "?")) else f"{sentence}."


@dataclass(frozen=True)
class Recipe:
    """The shares that the paper leaves open."""

    insertions: float = 0.25  # Of all pairs but the repetitions.
    shared_insertions: float = 0.0  # Of those, the pairs whose positive has the sentence too.
    landmarks: float = 0.0  # Of the other pairs, those with a likely landmark. The paper has none.
    repetitions: float = 0.0  # The share of all pairs that repeat a clause instead. The paper has none.

    def __post_init__(self) -> None:
        for name, share in vars(self).items():
            if not 0 <= share <= 1:
                raise HalluError(f"{name} is a share from 0 to 1, not {share}")


def synthesise(
    instructions: Sequence[str],
    count: int,
    *,
    seed: int = 0,
    recipe: Recipe | None = None,
    nouns: Sequence[str] | None = None,
) -> Iterator[tuple[int, ContrastivePair]]:
    """Yields up to `count` pairs with the indices of their instructions, used in shuffled rounds."""
    candidates = find_all_candidates(instructions, nouns)
    originals = [SourceInstruction(*parts) for parts in zip(instructions, candidates, strict=True)]
    pairs = _distinct_pairs(originals, recipe or Recipe(), random.Random(seed))
    for made in range(count):
        if (drawn := next(pairs, None)) is None:
            logger.warning("The instructions gave only %d distinct pairs of the %d asked for", made, count)
            return
        yield drawn


def _distinct_pairs(
    originals: Sequence[SourceInstruction], recipe: Recipe, rng: random.Random
) -> Iterator[tuple[int, ContrastivePair]]:
    """Yields pairs that it has not yielded before, until the instructions are used up."""
    order = (index for _ in itertools.count() for index in rng.sample(range(len(originals)), len(originals)))
    seen: set[tuple[str, str]] = set()
    written: dict[Setting, list[str]] = defaultdict(list)
    for setting, word in (each for original in originals for each in original.landmarks):
        written[setting].append(normal_form(word.text))
    while originals:
        # These are decided before any retry. Otherwise the sorts of pair that have more variants,
        # and so fewer duplicates, would exceed their shares.
        inserting = rng.random() < recipe.insertions
        repeating = rng.random() < OWN_SENTENCE
        in_both = rng.random() < recipe.shared_insertions
        twice = rng.random() < SECOND_CORRUPTION
        # No draw is spent on a share of 0, which would change the pairs of every seed.
        likely = recipe.landmarks > 0 and rng.random() < recipe.landmarks
        stuttering = recipe.repetitions > 0 and rng.random() < recipe.repetitions
        for index in (each for each in itertools.islice(order, _PATIENCE) for _ in range(_ATTEMPTS)):
            original = originals[index]
            if stuttering:
                pair = repeat_clause(original, rng)
            elif inserting:
                donor = original if repeating else rng.choice(originals)
                pair = insert_sentence(original, donor, rng, in_both=in_both)
            elif likely:
                pair = replace_landmark(original, written, rng)
            else:
                pair = replace_word(original, rng, twice=twice)
            if pair and (texts := (pair.positive, pair.negative)) not in seen:
                seen.add(texts)
                yield index, pair
                break
        else:
            return
