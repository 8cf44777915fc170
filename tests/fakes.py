"""Detectors with no network, and a way to run the commands on them."""

import json
import re
from importlib import resources

from hallu_jax import api
from hallu_jax.claims.detector import ClaimDetector, Finding
from hallu_jax.cli.main import main
from hallu_jax.io.model_folder import ModelFolder, Threshold
from hallu_jax.navigation import base_detector
from hallu_jax.navigation.base_detector import NavigationDetector
from hallu_jax.results import Span, Word

BUILDING = resources.files("hallu_jax.examples") / "building"
SCENE = ["--connectivity", BUILDING / "connectivity", "--observations", BUILDING / "captions"]
ROUTE = {"scan": "cottage", "path": ["kitchen_stove", "kitchen_fridge", "kitchen_table"], "heading": 0}
CONTEXT = "The harbour opens early. The ferry leaves at nine. Tickets cost five pounds."
REFUSAL = "I don't know."


def sentences(text):
    return [Span(m.start(), m.end(), m[0]) for m in re.finditer(r"[^.\s][^.]*\.?", text)]


class NewWords(ClaimDetector):
    """Scores a sentence by its words that the context lacks: 0.1 for none, then 0.55, 0.7 and so on."""

    chunk_size = 2

    def __init__(self, *, scale=1.0, fail_after=None, failure=KeyboardInterrupt, saliency=False):
        super().__init__(ModelFolder("claim_verbatim", {}, {}, Threshold(0.5, "made up")))
        self.scale, self.fail_after, self.failure, self.saliency = scale, fail_after, failure, saliency
        self.seen = []

    def assess(self, cases, batch_size):
        if self.fail_after is not None and len(self.seen) >= self.fail_after:
            raise self.failure
        self.seen += [case.claim for case in cases]
        return [[self._finding(span, case) for span in sentences(case.claim)] for case in cases]

    def _finding(self, span, case):
        found = re.compile(r"\w+").finditer(case.claim, span.start, span.end)
        words = [(m.start(), m.end(), m[0]) for m in found]
        new = [Word(*word, 0.9, True) for word in words if word[2] not in case.context]
        evidence = max(sentences(case.context), key=lambda s: sum(word[2] in s.text for word in words))
        looked_at = [Word(*word, saliency=len(word[2]) / 10) for word in words]
        score = self.scale * (1 - 0.9 / (1 + len(new)))
        return Finding(span, score, (evidence,), tuple(looked_at if self.saliency else new))


class LeftIsWrong(NavigationDetector):
    def __init__(self):
        super().__init__(ModelFolder("navigation_airbert", {}), connectivity=BUILDING / "connectivity")

    def assess(self, instructions, batch_size):
        wrong = base_detector.Finding(0.9, "replace", ("right", "<b>back</b>"))
        return [[wrong if span.text == "left" else 0.2 for span in each.spans] for each in instructions]


def run(monkeypatch, detectors, *arguments):
    """Runs a command. `detectors` is one detector, a dict of them by `--model`, or None if none may load."""

    def load(model, **scene):
        assert detectors is not None, "the model was loaded before the fault was noticed"
        return detectors[model] if isinstance(detectors, dict) else detectors

    with monkeypatch.context() as patch:
        patch.setattr(api, "load", load)
        return main([str(argument) for argument in arguments])


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def claims(*texts, **fields):
    return [{"claim": text, "context": CONTEXT, **fields} for text in texts]
