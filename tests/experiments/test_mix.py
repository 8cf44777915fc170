"""The default detector's training mix, written from made-up sets."""

import json
import re

import pytest

from hallu_jax.claims import written
from hallu_jax.claims.rows import PASSAGE_SEPARATOR, read_case, read_spans
from hallu_jax.errors import HalluError
from hallu_jax.experiments.inputs import missing_inputs, obtain
from hallu_jax.experiments.mix import write_mix
from hallu_jax.experiments.mix_sources import MIX_SETS, MIX_TESTS
from hallu_jax.experiments.recipes import labelled, read_rows, write_rows
from hallu_jax.io.record import Record
from tests.experiments import made_up


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The synthetic news also has rows on copies of test and development documents, in capitals."""
    data, sets = tmp_path_factory.mktemp("data"), MIX_SETS | MIX_TESTS
    made_up.write_claims(data)
    obtain(missing_inputs(sets.values(), data), data)
    files = {name: data / item.path for name, item in sets.items()}
    rows = [labelled(*each) for each in made_up.claims("synthetic_news")]
    copied = ("test", "qags", "written")
    rows += [labelled("It leaves.", made_up.document(each).upper(), False) for each in copied]
    files["synthetic_news"] = data / "synthetic_news.jsonl"
    write_rows(rows, files["synthetic_news"])
    return files


def mixed(files, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(written, "read_items", made_up.written_items)
        write_mix(files, [files[name] for name in MIX_TESTS], folder)
    return {path.stem: read_rows(path) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def mix(files, tmp_path_factory):
    return mixed(files, tmp_path_factory.mktemp("mix"))


def of_task(mix, task):
    rows = [row for row in mix["train"] if row["task"] == task]
    assert rows, task
    return rows


def parts(row, field):
    return [row["claim"][start:end] for start, end in row[field]]


def piers(rows):
    """Each made-up document has a pier of its own, wherever it is put."""
    return {pier for row in rows for pier in re.findall(r"pier (\d+)", json.dumps(row["context"]).lower())}


def test_no_training_row_is_on_a_development_or_test_document(mix, files):
    tests = [row for name in MIX_TESTS.keys() - {"factcc_test"} for row in read_rows(files[name])]
    tests += [{"context": made_up.document("test")}, *made_up.written_items("test")]
    dev = [row for name, rows in mix.items() if name != "train" for row in rows]
    planted = piers(read_rows(files["synthetic_news"]))
    assert planted & piers(tests)
    assert planted & piers(dev)
    assert piers(mix["dev_written"])
    assert not piers(mix["train"]) & piers(tests + dev)
    assert len(of_task(mix, "synthetic_news")) == 3


def test_hagrid_is_left_out_of_ragbench(mix):
    domains = {re.search(r"ferry ([a-z]+)", row["context"])[1] for row in of_task(mix, "ragbench")}
    assert domains == {"covidqa", "delucionqa", "emanual", "hotpotqa", "msmarco"}


def test_every_row_can_be_read_and_its_spans_and_asides_are_within_its_claim(mix):
    for row in (row for rows in mix.values() for row in rows):
        claim = read_case(Record(0, row)).claim
        spans, asides = (read_spans(Record(0, {"spans": row[f]}), claim) or [] for f in ("spans", "asides"))
        assert row["label"] in (("hallucinated",) if spans else ("hallucinated", "supported"))
        assert all(end <= first or last <= start for start, end in spans for first, last in asides)


def test_varied_passages_keep_all_of_a_rows_own(mix):
    own = {item["question"]: item["context"] for item in made_up.written_items("training")}
    kinds = set()
    for row in of_task(mix, "written"):
        is_joined, expected = isinstance(row["context"], str), own[row["question"]]
        passages = row["context"].split(PASSAGE_SEPARATOR) if is_joined else row["context"]
        assert set(expected) <= set(passages)
        happened = {
            "unchanged": row["context"] == expected,
            "shuffled": passages == expected[::-1],
            "irrelevant": set(passages) > set(expected),
            "repeated": is_joined and len(passages) > len(set(passages)),
        }
        kinds |= {kind for kind, is_so in happened.items() if is_so}
    assert kinds == {"unchanged", "shuffled", "irrelevant", "repeated"}


def test_an_infotabs_answers_span_is_its_only_false_sentence(mix):
    rows = of_task(mix, "infotabs")
    assert sorted(row["label"] for row in rows) == ["hallucinated"] * 8 + ["supported"] * 8
    for row in rows:
        false = [text for text in made_up.FALSE_OF_TABLES if text in row["claim"]]
        assert len(false) == (row["label"] == "hallucinated")
        assert not false or parts(row, "spans") == false
    assert any(row["spans"] and row["spans"][0][0] > 0 for row in rows)


def test_without_a_context_all_but_the_asides_are_unsupported(mix):
    for row in of_task(mix, "empty_contexts"):
        assert (row["context"], row["label"]) == ([], "hallucinated")
        assert (parts(row, "asides"), parts(row, "spans")) == ([made_up.GREETING], ["It leaves at nine."])


def test_a_copy_of_the_context_is_supported(mix):
    for row in of_task(mix, "verbatim"):
        context = read_case(Record(0, row)).context
        assert row["label"] == "supported"
        assert all(passage in context for passage in row["claim"].split(PASSAGE_SEPARATOR))


def test_unlabelled_answers_come_in_only_with_our_labels(mix):
    rows = [row for task in ("llm_records", "llm_tables") for row in of_task(mix, task)]
    assert {(row["claim"], row["label"], *parts(row, "spans")) for row in rows} == {
        ("It leaves at noon.", "hallucinated", "noon"),
        ("At noon.", "hallucinated", "noon"),
        ("At nine.", "supported"),
    }


def test_the_same_sets_give_the_same_mix(mix, files, tmp_path):
    assert mixed(files, tmp_path / "mix") == mix


def test_a_set_in_another_layout_is_refused_and_nothing_is_written(files, tmp_path):
    with pytest.raises(HalluError, match=r"not in the layout.*subset"):
        mixed(files | {"ragbench": files["diasumfact"]}, tmp_path / "mix")
    assert not (tmp_path / "mix").exists()
