"""Describes rows and results for the OpenAPI page. It checks nothing: the detector judges each row."""

import dataclasses
from typing import Any

from pydantic import BaseModel, Field, create_model

from hallu_jax.results import Result

MAX_ROWS = 1000
EXAMPLE_ROW = {
    "id": "ferry",
    "question": "When does the ferry leave?",
    "claim": "The ferry leaves at noon.",
    "context": ["The ferry leaves North Pier at nine.", "Bicycles travel free."],
}

_ROW = {
    "type": "object",
    "title": "Row",
    "description": "A row as `hallu-jax check` reads it, so a chat's `messages` and the field names of "
    "ragas, DeepEval and LangChain work too. Other fields come back under `input`.",
    "properties": {
        "claim": {"type": "string", "description": "The answer to check."},
        "context": {
            "anyOf": [{"type": "string"}, {"type": "array", "items": {}}, {"type": "object"}],
            "description": "What should support the answer: a text, a list of passages, or a record.",
        },
        "question": {"type": "string", "description": "What the answer responds to. It is optional."},
        "id": {"description": "Any value. It is optional, and the result repeats it."},
    },
}
_ROWS = {
    "type": "object",
    "required": ["rows"],
    "additionalProperties": False,
    "properties": {"rows": {"type": "array", "items": _ROW, "maxItems": MAX_ROWS}},
}
REQUEST_BODY = {
    "required": True,
    "content": {"application/json": {"schema": _ROWS, "example": {"rows": [EXAMPLE_ROW]}}},
}

_MEANINGS = {
    "row": "The row's place in the request, from 0.",
    "item": "The place within a row that gives several results. It is absent otherwise.",
    "id": "The row's `id`, or null.",
    "status": "Read this first: an `error` row was not checked, and has no score and no verdict.",
    "error": "Why the row could not be scored.",
    "p_hallucinated": "The score, from 0 to 1. Higher is worse.",
    "hallucinated": "Whether the score is at or above the threshold.",
    "threshold": "The model's own, or the server's `--threshold`.",
    "abstained": "Whether the answer reads as a refusal.",
    "warnings": "Reasons to distrust the verdict.",
    "sentences": "Each sentence with its score and evidence. Offsets count code points of your text.",
    "words": "The unsupported words of the flagged sentences, if the model finds words.",
    "input": "The row's other fields, without the context.",
    "fingerprint": "Checksums of the model and of the row's input.",
}
_SOMETIMES_ABSENT = ("item", "error", "fingerprint")
_FIELDS: dict[str, Any] = {
    each.name: (each.type, Field(None if each.name in _SOMETIMES_ABSENT else ..., description=meaning))
    for each in dataclasses.fields(Result)
    if (meaning := _MEANINGS.get(each.name))
}
_Result: Any = create_model("Result", __doc__="The verdict on a row, as `check` writes it.", **_FIELDS)


class Results(BaseModel):
    """One result for each row, in order."""

    results: list[_Result]


class Refusal(BaseModel):
    """Why no row of the request was scored."""

    detail: str
