"""The default detector with its real weights, run as a user runs it."""

import json
import subprocess
import sys
from importlib import resources

import pytest

FILLER = "Penguins huddle to keep warm. Quarterly rubber exports fell. The violin has four strings."


def test_the_examples_get_their_verdicts_with_or_without_unrelated_text(online_environment, tmp_path):
    lines = resources.files("hallu_jax.examples").joinpath("claims.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    rows += [row | {"context": f"{FILLER} {row['context']} {FILLER}"} for row in rows]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = [sys.executable, "-m", "hallu_jax", "check", "in.jsonl", "--output", "out.jsonl"]
    subprocess.run(command, cwd=tmp_path, env=online_environment, check=True)
    results = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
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
