"""The example that every data set of claims stores."""

from typing import Any

import numpy as np
import tensorflow_datasets as tfds

UNKNOWN = (-1, -1)


def claim_features() -> dict[str, Any]:
    texts = {name: tfds.features.Text() for name in ("id", "claim", "context", "operation")}
    offsets = dict.fromkeys(("source_start", "source_end", "changed_start", "changed_end"), np.int32)
    return {**texts, "label": np.int32, **offsets}


def claim_example(
    identifier: str,
    claim: str,
    context: str,
    *,
    hallucinated: bool,
    operation: str,
    source: tuple[int, int] = UNKNOWN,
    changed: tuple[int, int] = UNKNOWN,
) -> dict[str, Any]:
    """`source` has offsets in the context, `changed` in the claim."""
    return {
        "id": identifier,
        "claim": claim,
        "context": context,
        "label": int(hallucinated),
        "operation": operation,
        "source_start": source[0],
        "source_end": source[1],
        "changed_start": changed[0],
        "changed_end": changed[1],
    }
