"""The built-in detectors with their real weights, run as a user runs it."""

import json
import subprocess
import sys
from importlib import resources

import pytest

pytestmark = pytest.mark.slow

FILLER = "Penguins huddle to keep warm. Quarterly rubber exports fell. The violin has four strings."


def examples(name):
    lines = resources.files("hallu_jax.examples").joinpath(name).read_text().splitlines()
    return [json.loads(line) for line in lines]


def checked(rows, folder, environment, *flags):
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = [sys.executable, "-m", "hallu_jax", "check", "in.jsonl", "--output", "out.jsonl", *flags]
    subprocess.run(command, cwd=folder, env=environment, check=True)
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


EXAMPLES = {row["id"]: row for name in ("answers.jsonl", "claims.jsonl") for row in examples(name)}
FALSE_ALARM = pytest.mark.xfail(strict=True, reason="both readers doubt that 6 pm is the last ferry")
MISJUDGED = {"ferry-times"}


@pytest.fixture(scope="module")
def by_default(online_environment, tmp_path_factory):
    results = checked(EXAMPLES.values(), tmp_path_factory.mktemp("default"), online_environment)
    return {result["id"]: result for result in results}


@pytest.mark.parametrize("name", [pytest.param(n, marks=[FALSE_ALARM] * (n in MISJUDGED)) for n in EXAMPLES])
def test_the_default_gets_each_example_right(by_default, name):
    assert by_default[name]["hallucinated"] == (EXAMPLES[name]["label"] == "hallucinated")


def test_the_default_flags_the_wrong_words(by_default):
    flagged = [
        [word["text"] for word in by_default[n]["words"]] for n in ("ferry-time", "one-wrong-sentence")
    ]
    assert flagged == [["at", "noon"], ["repairs", "cost", "9", "million", "euros"]]


def test_nli_features_gets_the_examples_right_with_or_without_unrelated_text(online_environment, tmp_path):
    rows = examples("claims.jsonl")
    rows += [row | {"context": f"{FILLER} {row['context']} {FILLER}"} for row in rows]
    results = checked(rows, tmp_path, online_environment, "--model", "nli-features")
    assert [(result["id"], result["hallucinated"]) for result in results] == [
        (row["id"], row["label"] == "hallucinated") for row in rows
    ]
    worst = {
        (result["id"], max(result["words"], key=lambda word: word["p_hallucinated"])["text"])
        for result in results
        if result["words"]
    }
    assert worst == {("ferry-time", "noon"), ("one-wrong-sentence", "9")}


def test_the_real_t5_small_encoder_matches_pytorch(online_environment, tmp_path):
    pytest.importorskip("torch")
    command = [sys.executable, "-m", "hallu_jax", "convert", "google-t5/t5-small", "t5", "--verify"]
    subprocess.run(command, cwd=tmp_path, env=online_environment, check=True)
    assert (tmp_path / "t5" / "manifest.json").is_file()
