"""Holds the detectors that are one NLI model: nli-document, summac-zs and converted sequence classifiers."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Literal

from pydantic import PositiveInt
from scipy.special import expit

from hallu_jax.claims.baselines.prompts import PromptTokenizer
from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding
from hallu_jax.claims.evidence import EvidenceSelector, EvidenceSettings, evidence_parts
from hallu_jax.claims.nli.model import UNREADABLE, NliInput, NliModel, NliWindow, nli_pair
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.sentences import split_passages, split_statements, whole
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold
from hallu_jax.io.model_names import pretrained
from hallu_jax.results import Span

Premise = Literal["evidence", "sentences", "document"]
ClaimUnit = Literal["sentences", "whole"]
# Small, because these baselines read the whole context for every claim.
BASELINE_NLI = "cross-encoder/nli-deberta-v3-xsmall"
_EVEN_ODDS = Threshold(0.5, "not fitted: entailment is no more likely than not")


@dataclass(frozen=True)
class NliSettings:
    """Says which premises the model reads, and which of its classes means "supported"."""

    premise: Premise  # The selected evidence, each sentence of the context, or all of it.
    supported_label: str
    evidence: EvidenceSettings
    aggregation: str = "max"
    claim: ClaimUnit = "sentences"  # Each sentence apart, or all of the claim at once.
    template: str | None = None  # One text with a `{premise}` and a `{claim}`, in place of a pair.
    max_length: PositiveInt | None = None  # Of a window, in place of the encoder's own.


class NliDetector(ClaimDetector):
    """Scores a claim by one minus the probability of entailment, given the most supportive premise."""

    nan_error = UNREADABLE

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        self._settings = settings = folder.settings_as(NliSettings)
        network, label = folder.component("classifier"), settings.supported_label
        self._nli = (
            TemplateModel(network, label, settings.template, settings.max_length)
            if settings.template
            else NliModel(network, label, settings.max_length)
        )
        self._selector = EvidenceSelector(self._settings.evidence, folder.components)
        self.reads_raw_context = settings.template is not None  # As the template's makers run their model.

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        split = split_statements if self._settings.claim == "sentences" else lambda text: [whole(text)]
        statements = [(case, span) for case in cases for span in split(case.claim)]
        premises = self._premises(statements, batch_size)
        # A template's maker gives the model the text as it is.
        as_is = bool(self._settings.template)
        pairs = [
            [(premise.text, span.text) if as_is else nli_pair([premise], span) for premise in offered]
            for (_, span), offered in zip(statements, premises, strict=True)
        ]
        not_entailed = self._nli.not_entailed(pairs, batch_size)
        findings: dict[Case, list[Finding]] = {case: [] for case in cases}
        for (case, span), offered, logits in zip(statements, premises, not_entailed, strict=True):
            evidence = () if self._settings.premise == "document" else (offered[logits.argmin()],)
            findings[case].append(Finding(span, expit(logits.min()), evidence))
        return [findings[case] for case in cases]

    def _premises(self, statements: Sequence[tuple[Case, Span]], batch_size: int | None) -> list[list[Span]]:
        contexts = [case.context for case, _ in statements]
        if self._settings.premise == "evidence":
            texts = [span.text for _, span in statements]
            return [[best] for best in self._selector.select(texts, contexts, batch_size)]
        split = cache(split_passages) if self._settings.premise == "sentences" else lambda text: [whole(text)]
        return [split(context) for context in contexts]


class TemplateModel(NliModel):
    """Reads a premise and a claim as one text, as MiniCheck and HHEM do, by filling a template."""

    def __init__(
        self, component: Component, supported_label: str, template: str, max_length: int | None
    ) -> None:
        super().__init__(component, supported_label, max_length)
        self._template, self._prompts = template, PromptTokenizer(component.tokenizer)

    def _windows(self, pairs: Sequence[NliInput]) -> Iterator[NliWindow]:
        for pair in pairs:
            prompt = self._prompts.encode(self._template, pair[0], claim=pair[1])
            yield from ((pair, prompt.window(kept), ()) for kept in prompt.windows(self._max_length))


def nli_document() -> ModelFolder:
    return nli_folder(pretrained(BASELINE_NLI), "document")


def summac_zs() -> ModelFolder:
    return nli_folder(pretrained(BASELINE_NLI), "sentences")


def nli_folder(
    network: Component,
    premise: Premise,
    supported_label: str = "entailment",
    evidence: str = "lexical",
    threshold: Threshold = _EVEN_ODDS,
) -> ModelFolder:
    """Returns an NLI detector's folder. With sentences as premises, it averages as SummaC-ZS does."""
    selector, encoders = evidence_parts(evidence)
    settings = NliSettings(premise, supported_label, selector, "mean" if premise == "sentences" else "max")
    return ModelFolder("claim_nli", {"classifier": network, **encoders}, asdict(settings), threshold)
