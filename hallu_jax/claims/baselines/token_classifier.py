"""Runs a converted token classifier, such as LettuceDetect, as its makers run it."""

import copy
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from pydantic import PositiveInt
from scipy.special import expit

from hallu_jax.claims.baselines.prompts import Prompt, PromptTokenizer, filled
from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding, suspects
from hallu_jax.claims.evidence import EvidenceSelector, EvidenceSettings
from hallu_jax.claims.nli.model import class_names, log_odds, unsupported_classes
from hallu_jax.claims.rows import FULL_PROMPT, PASSAGE_SEPARATOR, Case
from hallu_jax.claims.spans.windows import Window
from hallu_jax.claims.text.sentences import split_statements
from hallu_jax.claims.text.tokens import Indices, Tokenized
from hallu_jax.errors import RowError
from hallu_jax.inference.batching import run_bucketed
from hallu_jax.inference.model import Model
from hallu_jax.inference.tokens import TextTokenizer
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.io.record import Record
from hallu_jax.results import Result

KIND, CLASSIFIER = "claim_tokens", "classifier"


@dataclass(frozen=True, kw_only=True)
class TokenSettings:
    """Holds the templates of the prompt that precedes the answer, and says how tokens are scored."""

    supported_label: str
    template: str  # Of a row without a question.
    question_template: str
    passage_template: str
    max_length: PositiveInt
    # Whether passages that do not fit together are read in groups, of which a token's worst counts.
    group_passages: bool = False
    word_threshold: float = 0.5  # A flagged sentence lists the words that reach it, and always its worst.
    aggregation: str = "max"


class TokenDetector(ClaimDetector):
    """Scores a word or sentence by its worst token, in the window that supports that token best."""

    reads_whole_answers = reads_raw_context = True
    _full_prompt = ""  # Of the rows that are being scored, if they have one.

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        self._settings = folder.settings_as(TokenSettings)
        model = Model(folder.component(CLASSIFIER))
        self._unsupported = unsupported_classes(class_names(model.config), self._settings.supported_label)
        self._pad_id, self._run = model.config.encoder.pad_id, model.compiled(lambda output: output.logits)
        self._prompts, self._tokenizer = PromptTokenizer(model.tokenizer), TextTokenizer(model.tokenizer)
        self._selector = EvidenceSelector(EvidenceSettings("lexical", []), {})

    def score(self, records: Sequence[Record], threshold: float, batch_size: int | None) -> Iterator[Result]:
        """Reads a row's `full_prompt`, if it has one, in place of the filled template."""
        reader = copy.copy(self) if any(map(_full_prompt_of, records)) else self  # Threads may share `self`.
        for prompt, rows in itertools.groupby(records, _full_prompt_of):
            reader._full_prompt = prompt
            yield from ClaimDetector.score(reader, list(rows), threshold, batch_size)

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        return [
            self._findings(case, answer, scores)
            for case, (answer, scores) in zip(cases, self._token_scores(cases, batch_size), strict=True)
        ]

    def _token_scores(
        self, cases: Sequence[Case], batch_size: int | None
    ) -> Iterator[tuple[Tokenized, Float[np.ndarray, "T"]]]:
        """Yields each answer's tokens and their scores, with NaN for a token that no window has room for."""
        answers = [Tokenized.of(case.claim, self._tokenizer) for case in cases]
        windows = [
            [list(self._windows(prompt)) for prompt in self._prompts_of(case, answer.ids)]
            for case, answer in zip(cases, answers, strict=True)
        ]
        inputs = [window.inputs for groups in windows for group in groups for window in group]
        limit = self._settings.max_length
        outputs = iter(
            run_bucketed(self._run, inputs, pad_id=self._pad_id, max_length=limit, batch_size=batch_size)
        )
        for answer, groups in zip(answers, windows, strict=True):
            by_group = np.full((len(groups), len(answer.ids)), np.inf)
            for logits, group in zip(by_group, groups, strict=True):
                for window in group:
                    read = log_odds(next(outputs)[window.positions], self._unsupported)
                    logits[window.answer_tokens] = np.minimum(logits[window.answer_tokens], read)
            worst = by_group.max(axis=0)
            yield answer, np.where(worst == np.inf, np.nan, expit(worst))

    def _prompts_of(self, case: Case, answer: Indices) -> list[Prompt]:
        """Returns one prompt, or with `group_passages` one for each run of whole passages that fits."""
        if self._full_prompt:
            return [self._prompts.encode("{premise}", self._full_prompt, answer)]
        settings, passages = self._settings, self._passages(case)
        template = settings.question_template if case.question else settings.template

        def prompt(group: Sequence[str]) -> Prompt:
            premise = "\n".join(map(self._line, itertools.count(1), group))
            return self._prompts.encode(
                template, premise, answer, question=case.question, count=str(len(group))
            )

        whole = prompt(passages)
        if not settings.group_passages or len(whole) <= settings.max_length:
            return [whole]
        room, used, groups = settings.max_length - len(prompt([""])), 0, list[list[str]]()
        if room <= 0:
            return [whole]
        for number, passage in enumerate(passages, 1):
            size = len(Tokenized.of(self._line(number, passage), self._tokenizer).ids)
            used += size + 1  # With its line break.
            if used > room or not groups:
                groups.append([])
                used = size
            groups[-1].append(passage)
        return [prompt(group) for group in groups]

    def _line(self, number: int, passage: str) -> str:
        return filled(self._settings.passage_template, number=str(number), passage=passage)

    def _passages(self, case: Case) -> Sequence[str]:
        """Returns the passages, without the template's labels if they came with them, as RAGTruth's do."""
        before, numbered, after = self._settings.passage_template.partition("{passage}")[0].partition(
            "{number}"
        )
        label = rf"(?:\A|{PASSAGE_SEPARATOR}){re.escape(before)}\d+{re.escape(after.rstrip())}"
        if numbered and before and re.match(label, case.context):
            return [passage.strip() for passage in re.split(label, case.context)[1:]]
        return case.passages or [case.context]

    def _windows(self, prompt: Prompt) -> Iterator[Window]:
        settings = self._settings
        # The answer gets half of a window, or all that the rest leaves.
        size = max(settings.max_length // 2, settings.max_length - len(prompt) + len(prompt.second))
        for start in range(0, len(prompt.second), size):
            part = prompt.second[start : start + size]
            for kept in prompt.windows(settings.max_length, part):
                yield Window(prompt.window(kept), np.cumsum(kept)[part] - 1, start + np.arange(len(part)))

    def _findings(self, case: Case, answer: Tokenized, scores: Float[np.ndarray, "T"]) -> Assessment:
        if np.isnan(scores).any():
            return RowError("the question leaves the model too little room for the context and the claim")
        by_word = np.zeros(len(answer.words) + 1)  # The last is for tokens of no word.
        np.maximum.at(by_word, answer.word_of_token, scores)
        statements, findings = split_statements(case.claim), []
        passages = self._selector.select([each.text for each in statements], [case.context] * len(statements))
        # Every token counts, as for the model's makers: one between two sentences goes with the second.
        ends = np.searchsorted(answer.places, [each.end for each in statements[:-1]])
        for statement, evidence, counted in zip(statements, passages, np.split(scores, ends), strict=False):
            if not len(tokens := answer.within(statement)):
                return RowError("the model's tokenizer cannot read a sentence of the claim")
            words = {answer.words[word]: float(by_word[word]) for word in answer.words_of(tokens)}
            findings.append(
                Finding(
                    statement,
                    float(counted.max()),
                    (evidence,),
                    suspects=suspects(words, self._settings.word_threshold),
                )
            )
        return findings


def _full_prompt_of(record: Record) -> str:
    prompt = record.get(FULL_PROMPT)
    # A tokenizer refuses half of a surrogate pair.
    return prompt.encode(errors="replace").decode() if isinstance(prompt, str) and prompt.strip() else ""
