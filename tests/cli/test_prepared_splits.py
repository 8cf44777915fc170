"""A prepared split's name in place of a file."""

import json

import pytest

from hallu_jax.cli.main import main
from tests.fakes import read_rows, write_rows


def factcc_rows(article):
    return [
        {"claim": article, "text": article, "label": "CORRECT"},
        {"claim": "The moon is made of cheese.", "text": article, "label": "INCORRECT"},
        {"claim": "Nobody has seen the sun.", "text": article, "label": "INCORRECT"},
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("factcc")
    (folder / "source").mkdir()
    write_rows(folder / "source/val.jsonl", factcc_rows("The ferry leaves the harbour at nine."))
    write_rows(folder / "source/test.jsonl", factcc_rows("Tickets for the museum cost five pounds."))
    assert main(["prepare", "factcc", f"--source={folder}/source", f"--data-dir={folder}/sets"]) == 0
    return folder


def run(folder, *arguments):
    return main([*map(str, arguments), "--model=verbatim", f"--data-dir={folder}/sets"])


def test_check_scores_its_rows(folder, tmp_path):
    assert run(folder, "check", "factcc:val", "--output", tmp_path / "out.jsonl") == 0
    assert sorted(row["hallucinated"] for row in read_rows(tmp_path / "out.jsonl")) == [False, True, True]


@pytest.mark.parametrize("flags", [[], ["--hallucinated-label=0"], ["--hallucinated-label=bad"]])
def test_evaluate_gives_the_figures_of_the_file_whatever_is_said_of_labels(folder, tmp_path, flags):
    assert run(folder, "evaluate", folder / "source/test.jsonl", "--output", tmp_path / "file.json") == 0
    assert run(folder, "evaluate", "factcc:test", "--output", tmp_path / "split.json", *flags) == 0
    of_file, of_split = (json.loads((tmp_path / name).read_text()) for name in ("file.json", "split.json"))
    assert of_split["confusion"] == of_file["confusion"] == {"tp": 2, "fp": 0, "fn": 0, "tn": 1}


def test_a_threshold_is_fitted_on_one(folder, tmp_path, capsys):
    assert run(folder, "calibrate", "factcc:val", "--save", tmp_path / "model") == 0
    assert run(folder, "evaluate", "factcc:test", "--dev", "factcc:val") == 0
    assert capsys.readouterr().out.count("on 3 labels of factcc:val") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["factcc:train"], "it has: "),
        (["ragtruth:test"], "is not prepared"),
        (["factcc:val", "--claim-column=id"], "is prepared, and takes no"),
    ],
)
def test_a_split_that_cannot_be_read_is_explained(folder, capsys, arguments, message):
    assert run(folder, "check", *arguments) == 2
    assert message in capsys.readouterr().err
