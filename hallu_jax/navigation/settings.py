"""The settings that several kinds of navigation model folder share."""

from collections.abc import Sequence
from typing import Literal

from pydantic import AfterValidator, BaseModel, NonNegativeInt, PositiveInt

from hallu_jax.navigation.scene.observations import ImageEncoder, Kind


class DetectorSettings(BaseModel, frozen=True):
    """The settings that any navigation detector may store."""

    nouns: tuple[str, ...] | None = None  # The candidate nouns, in place of spaCy's.


class ObservationSettings(DetectorSettings, frozen=True):
    """The observations that a network was trained on."""

    observations: Kind
    image_encoder: ImageEncoder | None = None  # What made them, if that is known.


class NetworkSettings(ObservationSettings, frozen=True):
    """The settings of a detector that reads observations."""

    row_score: Literal["max"] = "max"  # How the words' scores make an instruction's.


class RegionSettings(NetworkSettings, frozen=True):
    """The settings that turn a panorama into Airbert's visual tokens."""

    max_regions: PositiveInt = 101  # Tokens per step, [IMG] included; later regions are left out.
    # If given, a step's regions are pooled into this many, starting from the way ahead.
    directions: NonNegativeInt | None = None


def weights_of(features: Sequence[str], optional: Sequence[str] = ()) -> AfterValidator:
    """Returns a validator of the stored weights of a logistic regression on `features`."""

    def check(weights: dict[str, float]) -> dict[str, float]:
        if weights.keys() - set(optional) != {*features, "bias"}:
            raise ValueError(f"there must be one for each of {', '.join(features)}, bias")
        return weights

    return AfterValidator(check)
