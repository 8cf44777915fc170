"""What the folder of a one-pass detector holds."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat

from hallu_jax.navigation.inputs.settings import RegionSettings, weights_of
from hallu_jax.navigation.one_pass.features import FEATURES
from hallu_jax.navigation.one_pass.omissions import OMISSION_FEATURES

KIND, NETWORK = "navigation_one_pass", "tagger"
FOLLOWER = "follower_"  # With a number, it names a component.
_TAGGER_ALONE = dict.fromkeys((*FEATURES, "bias"), 0.0) | {"tagger": 1.0}


class TaggerSettings(RegionSettings, frozen=True):
    """The stored settings of a one-pass detector."""

    weights: Annotated[dict[str, FiniteFloat], weights_of(FEATURES, OMISSION_FEATURES)] = _TAGGER_ALONE
    blend_fingerprint: str | None = None  # Of the labelled rows that `weights` were fitted on.
    phrases: tuple[str, ...] = ()  # What can be suggested.
    row_score: Literal["max", "mean", "capped_mean"] = "mean"  # type: ignore[assignment]
    row_odds: Annotated[FiniteFloat, Field(gt=0)] = 3.0  # See `TaggerDetector.row_score`.
