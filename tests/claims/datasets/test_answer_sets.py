import json

import pytest

from hallu_jax.claims.datasets.ragtruth import Ragtruth
from hallu_jax.claims.rows import read_case, read_spans
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.training.datasets import prepare
from hallu_jax.training.sources import open_source
from tests.claims.datasets.made_up import write_lines
from tests.claims.synthesis.articles import TEXTS, needs_english

RECORD = {"name": "Café Lund", "attributes": {"WiFi": "no", "Music": None}}
SOURCES = [
    {"source_id": "1", "task_type": "QA", "source_info": {"question": "who?", "passages": "passage 1:Ana."}},
    {"source_id": "2", "task_type": "Data2txt", "source_info": RECORD},
    {"source_id": "3", "task_type": "Summary", "source_info": "The ferry left.", "prompt": "Sum up: ..."},
]
LABELS = [{"start": 19, "end": 24, "text": "music"}, {"start": 10, "end": 14, "text": "WiFi"}]
RESPONSES = [
    {"source_id": "1", "split": "train", "response": "Ana.", "labels": []},
    {"source_id": "2", "split": "test", "response": " Café has WiFi and music.", "labels": LABELS},
    {"source_id": "3", "split": "train", "response": "It left.", "labels": []},
]


def published(folder, responses=RESPONSES, sources=SOURCES):
    folder.mkdir(parents=True)
    write_lines(folder / "response.jsonl", responses)
    write_lines(folder / "source_info.jsonl", sources)
    return folder


def run(tmp_path, *arguments):
    return main(
        ["prepare", *map(str, arguments), "--data-dir", str(tmp_path), "--jsonl", str(tmp_path / "out")]
    )


def written(tmp_path, name):
    return [json.loads(line) for line in (tmp_path / "out" / name).read_text("utf-8").splitlines()]


def test_ragtruth_joins_responses_to_sources_and_keeps_the_offsets(tmp_path):
    published(tmp_path / "repository" / "dataset")
    assert run(tmp_path, "ragtruth", "--source", tmp_path / "repository") == 0
    answer, summary = written(tmp_path, "ragtruth_train.jsonl")
    assert answer == {
        "claim": "Ana.",
        "context": "passage 1:Ana.",
        "question": "who?",
        "label": "supported",
        "spans": [],
        "group": "ragtruth-1",
        "task": "QA",
        "full_prompt": "",
    }
    assert summary["full_prompt"] == "Sum up: ..."
    assert (summary["context"], summary["question"]) == ("The ferry left.", None)
    [description] = written(tmp_path, "ragtruth_test.jsonl")
    assert (description["context"], description["label"]) == (RECORD, "hallucinated")
    [record] = open_source("ragtruth:test", tmp_path)
    case = read_case(record)
    assert [case.claim[start:end] for start, end in read_spans(record, case.claim)] == ["WiFi", "music"]
    assert json.loads(case.context) == RECORD


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source_id": "9"}, "row 0: source_info.jsonl has no source 9"),
        ({"split": "dev"}, "split must be train or test"),
        ({"labels": [{"start": 2, "end": 9}]}, r"span \[2, 9\] is not a part"),
        ({"labels": None}, "labels must be a list"),
        ({"response": None}, "response must be text"),
    ],
)
def test_a_bad_response_is_named(tmp_path, change, message):
    with pytest.raises(HalluError, match=message):
        prepare(Ragtruth, published(tmp_path / "files", [RESPONSES[0] | change]), tmp_path)


def test_bad_sources_are_named(tmp_path):
    with pytest.raises(HalluError, match=r"has no response\.jsonl or source_info\.jsonl"):
        prepare(Ragtruth, tmp_path, tmp_path)
    with pytest.raises(HalluError, match="source 1 is there twice"):
        prepare(Ragtruth, published(tmp_path / "twice", sources=SOURCES * 2), tmp_path)
    with pytest.raises(HalluError, match="must have a question and passages"):
        prepare(Ragtruth, published(tmp_path / "qa", sources=[SOURCES[0] | {"source_info": "a"}]), tmp_path)


@needs_english
def test_synthetic_news_uses_each_distinct_article_once(tmp_path):
    articles = write_lines(tmp_path / "articles.jsonl", [{"text": text} for text in TEXTS * 2])
    assert run(tmp_path, "synthetic_news", "--source", articles) == 0
    groups = [row["group"] for row in written(tmp_path, "synthetic_news.jsonl")]
    assert groups == ["news-0"] * 3 + ["news-1"] * 3


def test_only_a_data_set_of_answers_is_written_as_rows(tmp_path, capsys):
    assert run(tmp_path, "zuco") == 2
    assert "--jsonl is for data sets of answers" in capsys.readouterr().err


@needs_english
def test_the_written_rows_do_not_replace_the_articles(tmp_path, capsys):
    (tmp_path / "out").mkdir()
    articles = write_lines(tmp_path / "out" / "synthetic_news.jsonl", [{"text": TEXTS[0]}])
    assert run(tmp_path, "synthetic_news", "--source", articles) == 2
    assert "would overwrite the input" in capsys.readouterr().err


def test_the_written_rows_replace_only_themselves(tmp_path, capsys):
    command = ["ragtruth", "--source", published(tmp_path / "dataset")]
    assert [run(tmp_path, *command) for _ in range(2)] == [0, 0]
    (tmp_path / "out" / "ragtruth_train.jsonl").unlink()
    mine = write_lines(tmp_path / "out" / "ragtruth_test.jsonl", [{"claim": "Mine."}])
    assert run(tmp_path, *command) == 2
    assert f"would overwrite {mine}" in capsys.readouterr().err
    assert (written(tmp_path, mine.name), [*mine.parent.iterdir()]) == ([{"claim": "Mine."}], [mine])
