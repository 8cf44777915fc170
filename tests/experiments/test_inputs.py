"""Downloads, against a loopback server, and the recipes, on made-up files in the publishers' layouts."""

import hashlib
import re
import socket

import pytest

from hallu_jax.errors import HalluError
from hallu_jax.experiments import catalogue, mix_sources, sources
from hallu_jax.experiments.inputs import MIRROR, Built, Published, discrepancy, missing_inputs, obtain
from hallu_jax.experiments.recipes import read_rows
from hallu_jax.io import downloads
from tests.experiments import made_up

CHECKSUM = f"sha256:{hashlib.sha256(b'content').hexdigest()}"


def get(inputs, data):
    obtain(missing_inputs(inputs, data), data)


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".lock")


def test_failed_downloads_are_reported_together_and_leave_nothing(server, tmp_path, monkeypatch):
    monkeypatch.delenv(MIRROR)
    served = {"changed": "other", "cut": "content", "good": "content"}
    for name, text in served.items():
        (server.folder / name).write_text(text)
    names = ["gone", *served]
    items = [
        Published(name, f"{server.address}/{name}", "ours", CHECKSUM * (name != "cut")) for name in names
    ]
    with pytest.raises(HalluError, match=r"(?s)3 download.*404.*does not have the checksum.*broke off"):
        get(items, tmp_path / "data")
    assert visible(tmp_path / "data") == ["good"]

    server.asked.clear()
    for name in ("gone", "changed"):
        (server.folder / name).write_text("content")
    (tmp_path / "data/cut").write_text("put there by hand")
    get(items, tmp_path / "data")
    assert (server.asked, visible(tmp_path / "data")) == (["gone", "changed"], sorted(names))


def test_a_silent_server_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv(MIRROR, f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(HalluError, match=r"(?s)timed out.*link: +the page.*terms: ours"):
            get([Published("file", "the page", "ours")], tmp_path)


def test_a_built_input_that_is_there_needs_no_source_and_its_rows_are_counted(tmp_path):
    (path,) = made_up.places(tmp_path, sources.FACTCC_VAL)
    path.write_text("{}\n{}\n")
    assert missing_inputs([sources.FACTCC_VAL], tmp_path) == []
    assert (
        discrepancy(sources.FACTCC_VAL, path) == "claims/factcc/val.jsonl has 2 rows, where 931 are expected."
    )


@pytest.mark.parametrize("content", [b"<html>", b"\x1f\x8b\x08\x00damaged"])
def test_a_damaged_source_is_named_and_builds_nothing(tmp_path, content):
    made_up.write_news(tmp_path)
    (tmp_path / "downloads/cnn_stories.tgz").write_bytes(content)
    with pytest.raises(HalluError, match=r"cannot build claims/cnn/articles.jsonl.*cnn_stories.tgz"):
        get([sources.ARTICLES], tmp_path)
    assert visible(tmp_path / "claims/cnn") == []


@pytest.fixture
def rows(tmp_path):
    """Each set's rows, built from the made-up files."""
    made_up.write_claims(tmp_path)
    sets = mix_sources.MIX_SETS | mix_sources.MIX_TESTS | {"articles": sources.ARTICLES}
    get(sets.values(), tmp_path)
    return {name: read_rows(tmp_path / item.path) for name, item in sets.items()}


def marked_words(row):
    return row["label"], row["spans"] and [row["claim"][start:end] for start, end in row["spans"]]


def test_the_recipes_give_our_rows(rows):
    lengths = [len(row["text"].split()) for row in rows["articles"]]
    assert (len(lengths), lengths) == (12, sorted(lengths))
    assert rows["articles"][0]["highlights"] == "A ferry hit a rock. Nobody died."
    assert [row["text"] for row in rows["factcc"]] == [
        made_up.document(n) for n in ["val"] * 3 + ["test"] * 3
    ]
    assert [row["label"] for row in rows["factcc"][:3]] == ["CORRECT", "CORRECT", "INCORRECT"]
    for name in ("wice_dev", "factcheck_gpt", "frank", "summedits_dev", "ragtruth_test"):
        assert [row["label"] for row in rows[name][:3]] == ["supported", "supported", "hallucinated"], name
    assert not {row["group"] for row in rows["summedits_dev"]} & {
        row["group"] for row in rows["summedits_test"]
    }
    marked = [(row["label"], row["spans"]) for row in (*rows["quintd"], *rows["d2t_eval"][:2])]
    wrong, right = ("hallucinated", [[4, 9]]), ("supported", [])
    assert marked == [wrong, ("hallucinated", []), right, wrong, right]
    assert rows["quintd"][1]["context"] == made_up.document("q1")
    assert [row["label"] for row in rows["fm2_test"]] == ["supported", "supported", "hallucinated"]
    assert rows["fm2_test"][0]["context"] == f"Ferries\n{made_up.document('wiki')}"
    assert marked_words(rows["defacto_test"][-1]) == ("hallucinated", ["noon"])


def test_ragbench_has_its_labelled_answers_with_their_unsupported_sentences(rows):
    pair = [("supported", []), ("hallucinated", ["Times:\n\nnine (daily)."])]
    assert [marked_words(row) for row in rows["ragbench"]] == pair * 13
    first = rows["ragbench"][0]
    assert (first["subset"], first["question"]) == ("covidqa_test", "When?")
    assert first["context"] == f"{made_up.document('covidqa0')}\n\nEnd."


def test_a_dialogue_summarys_error_is_whole_words_of_its_own_sentence(rows):
    summaries = [("supported", []), ("hallucinated", [[21, 22]]), ("hallucinated", None)]
    assert [(row["label"], row["spans"]) for row in rows["diasumfact"]] == summaries * 2
    assert [row["question"] for row in rows["diasumfact"][::3]] == ["When?", None]
    assert rows["diasumfact"][0]["context"] == f"Al: Hi.\nBo: {made_up.document('meeting')}"


def test_infotabs_has_each_splits_sentences_on_their_tables(rows):
    sentences = [(text, "supported") for text in made_up.TRUE_OF_TABLES]
    sentences += [(text, "hallucinated") for text in made_up.FALSE_OF_TABLES]
    assert [(row["claim"], row["label"]) for row in rows["infotabs"]] == sentences * 8
    last = rows["infotabs"][-1]
    assert (last["group"], last["context"]) == ("T7", '{"title": "Señora 7", "Piers": ["p7", "q7"]}')


def test_unlabelled_answers_keep_the_text_and_group_that_our_labels_and_splits_go_by(rows):
    record = {"context": made_up.document("record"), "group": "quintd-dev-wikidata-0"}
    assert rows["quintd_dev"] == [record | {"claim": "It leaves at noon."}]
    context = '{"page": "Señora", "section": "Times", "table": [["Pier", "Time"], ["2", "nine"]]}'
    table = {"context": context, "question": "When? ", "group": "fetaqa-7"}
    assert rows["table_answers"] == [table | {"claim": text} for text in ("At nine.", "At noon.", "Soon.")]


def test_generated_claims_are_paired_with_their_stories(tmp_path):
    made_up.write_news(tmp_path)
    generated, _, daily_mail = made_up.places(tmp_path, *sources.FACTCC_TRAIN.sources)
    row = {"claim": "It leaves.", "filepath": f"cnndm/cnn/stories/{made_up.story_name('val')}.story"}
    made_up.write_tar(generated, {"unpaired/data-original/data-train.jsonl": made_up.lines([row])})
    made_up.write_tar(daily_mail, {})
    get([sources.FACTCC_TRAIN], tmp_path)
    assert read_rows(tmp_path / sources.FACTCC_TRAIN.path) == [row | {"text": made_up.document("val")}]


def all_inputs(tmp_path):
    experiments = [catalogue.experiment(name, size) for name in catalogue.TABLES for size in catalogue.SIZES]
    return missing_inputs((item for experiment in experiments for item in experiment.inputs), tmp_path)


def test_each_input_has_its_own_place_and_each_download_is_pinned(tmp_path):
    inputs = all_inputs(tmp_path)
    assert len({item.path for item in inputs}) == len(inputs)
    downloads = [item for item in inputs if isinstance(item, Published) and not item.by_hand]
    assert all(re.fullmatch(r"|sha256:[0-9a-f]{64}|md5:[0-9a-f]{32}", item.checksum) for item in downloads)
    assert all(item.checksum or re.search("/[0-9a-f]{12,40}[/.]", item.address) for item in downloads)
    assert not [
        item for item in downloads if "Matterport" in item.terms or item.path.startswith("navigation")
    ]


def test_the_checksums_are_those_of_the_reference_data(shared, tmp_path):
    inputs = [item for item in all_inputs(tmp_path) if not isinstance(item, Built)]
    present = [item for item in inputs if item.checksum and (shared / "data" / item.path).exists()]
    present.remove(sources.PROVO)  # The reference copy was written again, and is not the publisher's bytes.
    assert present
    assert [item.path for item in present if not item.matches(shared / "data" / item.path)] == []
