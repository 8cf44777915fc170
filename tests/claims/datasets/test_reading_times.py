import math

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.claims.datasets.reading_times import Geco, Provo, Reading, Zuco, gaze_examples, split_by_text
from hallu_jax.errors import HalluError
from hallu_jax.training.datasets import open_split, prepare
from tests.claims.datasets.made_up import write_csv


def build(builder, source, tmp_path):
    sizes = prepare(builder, source, tmp_path / "data")
    rows = [row for split in sizes for row in open_split(f"{builder.name}:{split}", tmp_path / "data")]
    return {row["text_id"]: row for row in rows}


@given(st.lists(st.integers(-50, 2000) | st.just(math.nan), min_size=1, max_size=20))
def test_scaling_keeps_the_order_and_masks_what_is_unknown(times):
    examples = gaze_examples(Reading("t", (at,), "word", time) for at, time in enumerate(times))
    known = [time for time in times if not math.isnan(time)]
    assert len(examples) == bool(known)
    for example in examples:
        assert example["measured"] == [not math.isnan(time) for time in times]
        spread = (max(known) - min(known)) or 1
        expected = [0 if math.isnan(time) else (time - min(known)) / spread for time in times]
        assert example["durations"] == pytest.approx(expected)


@given(st.permutations([{"text_id": str(number)} for number in range(20)]))
def test_splits_divide_the_texts_whatever_their_order(examples):
    splits = split_by_text(examples)
    assert splits == split_by_text(sorted(examples, key=str))
    assert [len(splits[name]) for name in ("train", "dev", "test")] == [16, 2, 2]
    assert len({row["text_id"] for rows in splits.values() for row in rows}) == 20


def test_provo_as_published(tmp_path):
    header = "Participant_ID Text_ID TRIAL_INDEX Word_Number Word IA_ID IA_LABEL IA_DWELL_TIME"
    readings = {"Sub01": [100, 0, 500, "NA"], "Sub02": [300, 200, "NA", "NA"], "Sub03": [0, 0, 0, "NA"]}
    rows = [
        [reader, 7, trial, "NA", "NA", at + 1, word, times[at]]
        for trial, (reader, times) in enumerate(readings.items())
        for at, word in reversed(list(enumerate(["The ", "café ", "isn’t ", "shut."])))
    ]
    write_csv(tmp_path / "Provo_Corpus-Eyetracking_Data.csv", header, rows, "mac_roman")
    [text] = build(Provo, tmp_path, tmp_path).values()
    assert text["words"] == ["The", "café", "isn’t", "shut."]
    assert text["durations"] == pytest.approx([0.25, 0, 1, 0])
    assert list(text["measured"]) == [True, True, True, False]


def test_the_provo_extract_is_joined_into_passages_though_a_spreadsheet_sorted_and_saved_it(tmp_path):
    rows = [[0, 2, "is", -1], [1, 1, "Go.", 1], [2, 2, "null", 2], [0, 3, "late.", 3], [2, 3, "café.", 4]]
    path = write_csv(tmp_path / "provo.csv", "sentence_id word_id word TRT", rows, "utf-8-sig")
    texts = build(Provo, path, tmp_path)
    assert sorted(text["words"] for text in texts.values()) == [["is", "late.", "Go."], ["null", "café."]]
    assert texts["1"]["durations"] == pytest.approx([0, 1, 0.5])


def test_geco_as_published(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "DATA"
    book.active.append(["PP_NR", "PART", "TRIAL", "WORD_ID", "WORD", "WORD_TOTAL_READING_TIME"])
    for reader, times in {"pp21": [200, ".", 400], "pp22": [".", ".", "."], "pp23": [100, 100, 100]}.items():
        for part in (1, 2):
            for place, word, time in zip((1, 2, 10), ("In", 1916, "he"), times, strict=True):
                book.active.append([reader, part, 5, f"{part}-5-{place}", word, time])
    book.save(tmp_path / "MonolingualReadingData.xlsx")
    texts = build(Geco, tmp_path, tmp_path)
    assert sorted(texts) == ["1-5", "2-5"]
    assert texts["1-5"]["words"] == ["In", "1916", "he"]
    assert texts["1-5"]["durations"] == pytest.approx([0.5, 0, 1])


def test_the_geco_extract_drops_lost_sentences_and_restores_case(tmp_path):
    words = [
        (0, "1-5-1", "the"),
        (0, "1-5-2", "null"),
        (0, "1-5-3", ""),
        (1, "1-5-4", "i"),
        (2, "1-5-5", "go"),
    ]
    for reader, times in {"pp21": [100, 0, 9, 0, 0], "pp22": [300, 200, 9, 500, 0]}.items():
        rows = [[*word, time] for word, time in zip(words, times, strict=True)]
        write_csv(tmp_path / f"{reader}-relfix-feats.csv", "sentence_id word_id_orig word TRT", rows)
    write_csv(tmp_path / "EnglishMaterial.csv", "WORD_ID WORD", [["1-5-4", "I"], ["1-5-1", "The"]])
    [text] = build(Geco, tmp_path, tmp_path).values()
    assert text["words"] == ["The", "null", "I", "go"]
    assert text["durations"] == pytest.approx([0.25, 0, 1, 0])
    assert list(text["measured"]) == [True, True, True, False]


def test_zuco_is_only_a_test(tmp_path):
    rows = [[0, 0, "Go", 2], [0, 1, "now.<EOS>", 6]]
    path = write_csv(tmp_path / "zuco.csv", "sentence_id word_id word TRT", rows)
    assert prepare(Zuco, path, tmp_path / "data") == {"test": 1}
    assert open_split("zuco:test", tmp_path / "data")[0]["words"] == ["Go", "now."]


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("sentence_id word_id word TRT", [0, 0, "Go", "2,5"], "row 0: trt must be a plain number"),
        ("sentence_id word_id word TRT", [0, "", "Go", 2], "word_id must be a whole number"),
        ("sentence_id word_id word", [0, 0, "Go"], "no trt column"),
    ],
)
def test_a_bad_file_is_named(tmp_path, header, row, message):
    with pytest.raises(HalluError, match=message):
        prepare(Zuco, write_csv(tmp_path / "zuco.csv", header, [row]), tmp_path / "data")


def test_another_encoding_gets_advice_that_prepare_can_follow(tmp_path):
    path = write_csv(tmp_path / "zuco.csv", "sentence_id word_id word TRT", [[0, 0, "café", 2]], "latin-1")
    with pytest.raises(HalluError, match="save it as UTF-8"):
        prepare(Zuco, path, tmp_path / "data")


def test_the_real_provo_extract_keeps_every_word(shared, tmp_path):
    texts = build(Provo, shared / "data/gaze/provo", tmp_path)
    assert sum(len(text["words"]) for text in texts.values()) == 2659
