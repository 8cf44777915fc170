"""The `qa-overlap` detector asks about each noun phrase of a claim, after FEQA (Durmus et al. 2020)."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt

from hallu_jax.claims.baselines.prompts import filled
from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding
from hallu_jax.claims.evidence import EvidenceSelector, evidence_parts
from hallu_jax.claims.nli.model import premise_text
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.lexical import restore_case, words
from hallu_jax.claims.text.sentences import split_statements
from hallu_jax.convert.checkpoint import convert_checkpoint
from hallu_jax.inference.batching import run_bucketed
from hallu_jax.inference.model import Model
from hallu_jax.inference.spacy_model import load_english
from hallu_jax.inference.tokens import TextTokenizer, token_arrays
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold
from hallu_jax.models.generation import greedy_ids
from hallu_jax.results import Span

KIND, GENERATOR = "claim_qa", "generator"
QUESTION_TOKENS, ANSWER_TOKENS = 32, 16
_ARTICLES = ("a", "an", "the")
MAX_PROMPT_TOKENS = 1024
PROMPTS_AT_ONCE = 32  # A decoding step reads every weight for one token of each row.
TEXT_TO_TEXT = "google/flan-t5-small@0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab"
THRESHOLD = Threshold(0.69, "fitted for balanced accuracy on 120 claims of FactCC val")


@dataclass(frozen=True, kw_only=True)
class QaSettings:
    """Holds the prompts of a text-to-text model, and how much of the context it answers from."""

    question_prompt: str  # With a `{text}` and an `{answer}`.
    answer_prompt: str  # With a `{text}` and a `{question}`.
    passages: PositiveInt
    aggregation: str = "mean"


class _Sentence(NamedTuple):
    """Holds a sentence of a claim, with the passages that answer its questions."""

    case: Case
    span: Span
    text: str  # With the context's capitals.
    evidence: tuple[Span, ...]


class QaDetector(ClaimDetector):
    """Scores a sentence by one minus the mean F1 between its own answers and the context's."""

    nan_error = f"a sentence of the claim, or its evidence, makes a prompt of over {MAX_PROMPT_TOKENS} tokens"

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        self._settings = folder.settings_as(QaSettings)
        generator = folder.component(GENERATOR)
        if "outputs" not in generator.params or generator.tokenizer is None:
            raise folder.damaged("its generator cannot write text")
        self._generator = Generator(generator)
        self._selector = EvidenceSelector(*evidence_parts("lexical"))
        self._nlp = load_english("tok2vec", "tagger", "attribute_ruler", "parser")

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        sentences = self._sentences(cases)
        overlaps = self._overlaps(sentences, batch_size)
        findings: dict[Case, list[Finding]] = {case: [] for case in cases}
        for each in sentences:
            findings[each.case].append(Finding(each.span, 1 - fmean(overlaps[each]), each.evidence))
        return [findings[case] for case in cases]

    def _sentences(self, cases: Sequence[Case]) -> list[_Sentence]:
        spans = [(case, span) for case in cases for span in split_statements(case.claim)]
        searches = self._selector.search([s.text for _, s in spans], [case.context for case, _ in spans])
        sentences = []
        for (case, span), search in zip(spans, searches, strict=True):
            best = np.argsort(-search.overlap, kind="stable")[: self._settings.passages]
            evidence = tuple(search.passages[index] for index in sorted(best))
            text = restore_case(premise_text([span]), premise_text(evidence))
            sentences.append(_Sentence(case, span, text, evidence))
        return sentences

    def _overlaps(
        self, sentences: Sequence[_Sentence], batch_size: int | None
    ) -> dict[_Sentence, list[float]]:
        """Returns the F1 of the two answers to each question about a sentence; NaN if a text is too long."""
        settings, reply = self._settings, self._generator.replies
        asked = [
            (each, phrase)
            for each, parsed in zip(sentences, self._nlp.pipe(each.text for each in sentences), strict=True)
            for phrase in [chunk.text for chunk in parsed.noun_chunks] or [each.text]
        ]
        prompts = [filled(settings.question_prompt, text=each.text, answer=phrase) for each, phrase in asked]
        questions = reply(prompts, QUESTION_TOKENS, batch_size)
        prompts = [
            filled(settings.answer_prompt, text=text, question=question or "")
            for (each, _), question in zip(asked, questions, strict=True)
            for text in (each.text, premise_text(each.evidence))
        ]
        answers = reply(prompts, ANSWER_TOKENS, batch_size)
        overlaps = defaultdict(list)
        for (each, _), question, own, found in zip(
            asked, questions, answers[::2], answers[1::2], strict=True
        ):
            if question is None or own is None or found is None:
                overlaps[each].append(np.nan)
            else:
                overlaps[each].append(answer_f1(own, found))
        return overlaps


def answer_f1(first: str, second: str) -> float:
    """Returns SQuAD's F1 of words, which ignores case, punctuation and articles."""
    ours, theirs = (
        Counter(word for word in words(text) if word not in _ARTICLES) for text in (first, second)
    )
    return 2 * (ours & theirs).total() / (ours + theirs).total() if ours or theirs else 1.0


class Generator:
    """Gives each prompt's greedy reply."""

    def __init__(self, component: Component) -> None:
        model = Model(component)
        self._pad_id = component.config.encoder.pad_id
        self._tokenizer = TextTokenizer(component.tokenizer)
        self._run = model.jit_on_devices(partial(greedy_ids, component.config), static_argnames="length")

    def replies(self, prompts: Sequence[str], length: int, batch_size: int | None) -> list[str | None]:
        """Returns replies of up to `length` tokens, and None for a prompt that is too long to read."""
        distinct = list(dict.fromkeys(prompts))
        fitting = {
            prompt: token_arrays(encoding)
            for prompt, encoding in zip(distinct, self._tokenizer.encode(distinct), strict=True)
            if len(encoding) <= MAX_PROMPT_TOKENS
        }
        written = run_bucketed(
            partial(self._run, length=length),
            list(fitting.values()),
            pad_id=self._pad_id,
            max_length=MAX_PROMPT_TOKENS,
            batch_size=batch_size or PROMPTS_AT_ONCE,
        )
        texts = dict(zip(fitting, (self._tokenizer.decode(ids.tolist()) for ids in written), strict=True))
        return [texts.get(prompt) for prompt in prompts]


SETTINGS = QaSettings(
    question_prompt="Context: {text}\nAnswer: {answer}\nWrite a question that has this answer.",
    answer_prompt="Read this and answer the question\n\n{text}\n\n{question}",
    passages=2,
)


def qa_overlap() -> ModelFolder:
    # Given any tokens to answer with, conversion keeps the decoder and the whole output layer.
    converted = convert_checkpoint(TEXT_TO_TEXT, settings={"answer_ids": "0,1"}).folder
    return ModelFolder(KIND, {GENERATOR: converted.component("encoder")}, asdict(SETTINGS), THRESHOLD)
