"""What the folder of the default claim detector, or of one like it, holds beside its networks."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from hallu_jax.claims.evidence.settings import EvidenceSettings
from hallu_jax.evaluation.logistic import Logistic

KIND, CLASSIFIER, CLOSE_READER = "claim_one_pass", "classifier", "close_reader"

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class OnePassSettings:
    """How windows are filled, and how the readers' logits become scores."""

    evidence: EvidenceSettings
    # It weighs `detector.layer_inputs` into a sentence's log-odds. Unfitted, it passes `wide` on.
    layer: Logistic = field(default_factory=lambda: Logistic(0.0, {"wide": 1.0}))
    word_threshold: Share = 0.3  # A flagged sentence lists the words that reach it, and always its worst.
    aggregation: str = "max"
