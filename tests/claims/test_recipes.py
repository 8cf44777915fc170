"""The manual's recipes for other tools' exports, run as they are printed."""

import json
import re
from pathlib import Path

import pytest

from tests.fakes import NewWords

ROOT = Path(__file__).parents[2]
QUESTION, FACT = "When does the ferry to Holm leave?", "The ferry to Holm leaves at 09:15 from pier 2."
RIGHT, WRONG = ("The ferry to Holm leaves at 09:15.", False), ("The ferry to Holm leaves at 11:40.", True)


@pytest.mark.parametrize(
    ("place", "name", "verdicts"),
    [
        (0, "langfuse_trace", [RIGHT]),
        (1, "promptfoo_results", [RIGHT, WRONG]),
        (2, "anthropic_exchanges", [RIGHT, WRONG]),
    ],
)
def test_a_recipe_gives_the_answers_with_their_evidence(place, name, verdicts):
    section = (ROOT / "docs/checking.md").read_text("utf-8").partition("### Recipes for other exports")[2]
    names = {"export": json.loads((ROOT / f"tests/fixtures/recipes/{name}.json").read_text("utf-8"))}
    exec(re.findall(r"(?s)```python\n(.*?)```", section)[place], names)
    results = NewWords().check(names["rows"])
    assert [(result.text, result.hallucinated) for result in results] == verdicts
    assert {(result.question, result.context) for result in results} == {(QUESTION, FACT)}
