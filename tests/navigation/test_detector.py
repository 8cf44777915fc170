import collections
import dataclasses
import json

import pytest

import hallu_jax
from hallu_jax.errors import HalluError
from hallu_jax.inference import spacy_model
from hallu_jax.io.model_folder import save_model_folder
from hallu_jax.io.record import Record
from hallu_jax.io.rows import read_records
from hallu_jax.navigation import base_detector
from hallu_jax.navigation.airbert.detector import AirbertDetector
from tests.navigation.scenes import BUILDING, CAPTIONS, CONNECTIVITY, PATH, ROUTE, tiny_folder, write_captions
from tests.tiny import tiny_component

pytestmark = pytest.mark.slow

TEXT = "Go left, left at the couch."
ROW = {"instruction": TEXT, **ROUTE}
LEFT, RIGHT = "Go [unused0] left [unused1].", "Go [unused0] right [unused1]."


def open_detector(folder, observations=CAPTIONS):
    return AirbertDetector(folder, connectivity=CONNECTIVITY, observations=observations)


@pytest.fixture(scope="module")
def detector():
    return open_detector(tiny_folder())


def judge(detector, *rows, **options):
    return detector.score_labelled([Record(index, ROUTE | row) for index, row in enumerate(rows)], **options)


def labelled(judged):
    return [(each.span and each.span.text, each.hallucinated, each.subset) for each in judged.outcomes]


def test_a_plain_instruction_gives_typed_words(detector):
    (result,) = detector.check([ROW | {"id": "a", "note": 1}])
    assert [(w.start, w.end, w.text, w.type) for w in result.words] == [
        (3, 7, "left", "direction"),
        (9, 13, "left", "direction"),
        (21, 26, "couch", "object"),
    ]
    assert len({word.p_hallucinated for word in result.words}) == 3
    assert result.p_hallucinated == max(word.p_hallucinated for word in result.words)
    assert (result.id, result.input["note"]) == ("a", 1)
    assert not {"sentences", "item"} & result.to_dict().keys()


@pytest.mark.skipif(not spacy_model.is_installed(), reason=spacy_model.MISSING)
def test_nouns_come_from_the_tagger_unless_the_model_lists_them():
    (result,) = open_detector(tiny_folder(nouns=None)).check([ROUTE | {"instruction": "Stop at the piano."}])
    assert [word.text for word in result.words] == ["piano"]


@pytest.mark.parametrize("noun", ["elephant", "Elephant", "café", "piano"])
def test_a_noun_outside_the_models_list_is_scored_as_its_span_would_be(detector, noun):
    row = ROUTE | {"instruction": f"Walk to the {noun} and turn left. Stop at the couch."}
    found, given = detector.check([row, row | {"spans": [[12, 12 + len(noun)]]}])
    assert [word.text for word in found.words] == [noun, "left", "couch"]
    assert found.words[0].p_hallucinated == pytest.approx(given.p_hallucinated)


def test_a_word_that_the_vocabulary_cannot_spell_is_an_error_that_names_it(detector):
    row = ROUTE | {"instruction": "Walk to the слон and turn left."}
    unread, beside = detector.check([row, ROW])
    assert (unread.status, unread.hallucinated, beside.status) == ("error", None, "ok")
    assert "'слон'" in unread.error
    scored = judge(detector, row | {"spans": [[12, 16]], "labels": ["hallucinated"]})
    assert labelled(scored) == [("слон", True, "object")]


def test_candidates_spans_and_markers_give_one_score(detector, monkeypatch):
    (plain,) = detector.check([ROW])
    monkeypatch.delattr(base_detector, "find_words_to_score")  # Given spans need no tagger.
    text = "Go left, [unused0] left [unused1] at the couch."
    spans, marked = detector.check([ROW | {"spans": [[9, 13]]}, ROW | {"instruction": text}])
    assert spans.p_hallucinated == marked.p_hallucinated == pytest.approx(plain.words[1].p_hallucinated)
    assert [(w.start, w.end, w.text, w.type) for w in marked.words] == [(19, 23, "left", "other")]


def test_a_score_at_the_threshold_is_flagged(detector):
    score = detector.check([ROW])[0].p_hallucinated
    (at,), (above,) = (detector.check([ROW], threshold=value) for value in (score, score + 1e-9))
    assert (at.hallucinated, above.hallucinated) == (True, False)
    assert sum(word.hallucinated for word in at.words) == 1


def test_scores_depend_on_the_path_and_not_on_the_batch(detector):
    rows = [
        ROW,
        ROW | {"heading": 2.0},
        ROW | {"instruction": "the " * 50 + "couch"},
        ROW | {"path": PATH[:2]},
    ]
    together = [result.p_hallucinated for result in detector.check(rows)]
    assert len(set(together)) == 4
    alone = [detector.check([row], batch_size=2)[0].p_hallucinated for row in rows]
    assert together == pytest.approx(alone, abs=1e-5)


def test_each_kind_of_file_gives_its_own_instructions(detector):
    people = {"instructions": ["Go up.", "Go down."]}
    results = detector.check(
        ROUTE | people | fields
        for fields in (
            {"path_id": 7},
            {"instr_id": "7_0", "path_id": 7, "generated_instr": "Go left."},
            {"original_instr": "Go right."},
            {"original_instr": "Go left.", "generated_instrs": [LEFT, RIGHT]},
        )
    )
    assert [(r.row, r.item, r.id, r.words[0].text) for r in results] == [
        (0, 0, 7, "up"),
        (0, 1, 7, "down"),
        (1, None, "7_0", "left"),
        (2, None, None, "right"),
        (3, 0, None, "left"),
        (3, 1, None, "right"),
    ]


@pytest.mark.parametrize("path", [json.dumps(PATH), str(PATH), " ".join(PATH), "; ".join(PATH)])
def test_cells_of_a_table_are_read_as_lists_and_numbers(detector, path):
    clean = ROW | {"heading": 1.5, "spans": [[3, 7]]}
    cells = {"Instruction": TEXT, "Scan ": " cottage", "PATH": path, "heading": "1,5", "spans": "[[3, 7]]"}
    first, second = detector.check([clean, cells])
    assert first.words == second.words != ()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scan": "castle"}, "unknown building 'castle'"),
        ({"path": [PATH[0], "cellar"]}, "unknown viewpoint 'cellar'"),
        ({"path": [PATH[0], PATH[2]]}, "no edge between 'kitchen_stove' and 'kitchen_table'"),
        ({"path": PATH[:2] * 16 + PATH[:1]}, "33 viewpoints; the model's limit is 32"),
        ({"path": []}, "path is empty"),
        ({"path": 7}, "list of viewpoint ids"),
        ({"heading": None}, "no heading"),
        ({"heading": "north"}, "'north'"),
        ({"heading": True}, "radians"),
        ({"heading": 90}, "degrees"),
        ({"instruction": " "}, "empty"),
        ({"instruction": 5}, "must be text"),
        ({"instruction": "Keep going!"}, "no direction word or noun"),
        ({"instruction": "left \ud800"}, "surrogate"),
        ({"instruction": "the " * 60 + "couch"}, "limit is 64"),
        ({"instruction": "left " * 100_000}, "limit of 64"),
        ({"instruction": "Go [unused0] left."}, "exactly one"),
        ({"instruction": LEFT + RIGHT}, "exactly one"),
        ({"instruction": "Go [unused0] [unused1]."}, "nothing between"),
        ({"instruction": LEFT, "spans": [[0, 2]]}, "both"),
        ({"generated_instrs": []}, "empty list"),
        ({"spans": []}, "empty list"),
        ({"spans": [3, 7]}, "[start, end]"),
        ({"spans": [[3, 99]]}, "[3, 99]"),
        ({"spans": [[2, 3]]}, "nothing that the model can read"),
    ],
)
def test_a_bad_row_is_named_and_the_others_are_scored(detector, change, message):
    bad, good = detector.check([ROW | change, ROW])
    assert (bad.status, bad.p_hallucinated, bad.hallucinated, good.status) == ("error", None, None, "ok")
    assert message in bad.error


def test_the_longest_path_is_read_to_its_end(detector):
    start = (PATH[:2] * 16)[1:]
    first, second = detector.check([ROW | {"path": [*start, end]} for end in (PATH[0], PATH[2])])
    assert first.p_hallucinated != second.p_hallucinated


def test_missing_observations_are_named(tmp_path):
    captions = write_captions(tmp_path, lambda captions: captions.pop(PATH[2]))
    (result,) = open_detector(tiny_folder(), captions).check([ROW])
    assert "no captions for viewpoint 'kitchen_table'" in result.error


def test_a_saved_model_keeps_its_caption_encoder_and_settings(tmp_path):
    folder = tiny_folder(caption_encoder=tiny_component(), feature_size=16, span_types=True)
    save_model_folder(folder, tmp_path / "model")
    loaded = hallu_jax.load(tmp_path / "model", connectivity=CONNECTIVITY, observations=CAPTIONS)
    (result,) = loaded.check([ROW])
    assert result.words == open_detector(folder).check([ROW])[0].words != ()
    assert loaded.route(result).turns == pytest.approx((0, 90, 0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {}}, "observations"),
        ({"settings": {"observations": "captions", "max_regions": 0}}, "max_regions"),
        ({"components": {}}, "lacks the component 'airbert'"),
        ({"kind": "navigation_random", "settings": {"nouns": 3}}, "nouns"),
        ({"kind": "navigation_one_pass", "settings": {"observations": "views", "weights": {}}}, "tagger"),
    ],
)
def test_a_damaged_folder_is_named_when_it_is_loaded(tmp_path, change, message):
    save_model_folder(dataclasses.replace(tiny_folder(), **change), tmp_path / "model")
    with pytest.raises(HalluError, match=f"model is damaged .*{message}"):
        hallu_jax.load(tmp_path / "model", connectivity=CONNECTIVITY, observations=CAPTIONS)


def test_the_papers_labels_are_of_the_words_they_follow(detector):
    text, marked = "Turn left,  left. Exit the room.", "Turn (1.0) left , left (-1) . Exit the room (0.99) ."
    judged = judge(detector, {"original_instr": text, "labeled_instr": marked})
    assert labelled(judged) == [
        ("Turn", False, "direction"),
        ("left", True, "direction"),
        ("room", True, "room"),
    ]
    assert judged.outcomes[1].span.start == 12
    assert [each.score for each in judged.outcomes] == [w.p_hallucinated for w in judged.results[0].words]


def test_hears_labels_are_of_token_ranges(detector):
    row = {"original_instr": "turn left at the couch .", "id2label": {"4": -1, "0-1": 1, "1": 0}}
    expected = [("turn left", False, "direction"), ("left", True, "direction"), ("couch", True, "object")]
    assert labelled(judge(detector, row)) == expected
    assert labelled(judge(detector, row | {"id2label": str(row["id2label"])})) == expected  # A table's cell.


def test_in_marked_files_one_means_correct(detector):
    pair = {"generated_instrs": [LEFT, RIGHT], "labels": [1, 0]}
    judged = judge(detector, pair, pair | {"perturb_types": ["none", "swap"]})
    assert labelled(judged) == [
        ("left", False, "direction"),
        ("right", True, "direction"),
        ("left", False, "none"),
        ("right", True, "swap"),
    ]
    assert collections.Counter(each.group for each in judged.outcomes).most_common()[0][1] == 2


def test_our_own_labels_are_of_spans_or_of_the_row(detector):
    spans = {"instruction": TEXT, "spans": [[3, 7], [21, 26]], "labels": [1, 0]}
    judged = judge(detector, spans, {"instruction": TEXT, "label": "correct"}, hallucinated_label="1")
    assert labelled(judged) == [("left", True, "direction"), ("couch", False, "object"), (None, False, None)]
    assert len({each.group for each in judged.outcomes}) == 1
    with pytest.raises(HalluError, match="--hallucinated-label"):
        judge(detector, spans)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"instruction": TEXT}, "no label"),
        ({"original_instr": "Go left.", "labeled_instr": "Go right (1) ."}, "not the instruction"),
        ({"original_instr": "Go left.", "labeled_instr": "Go left (1) (0) ."}, "follows no word"),
        ({"original_instr": "Go left.", "labeled_instr": "Go left."}, "labels nothing"),
        ({"original_instr": "go left", "id2label": {"1-2": 1}}, "'1-2'"),
        ({"generated_instrs": [LEFT], "labels": [1, 0]}, "one entry for each"),
        ({"generated_instrs": [LEFT], "labels": [None]}, "is not 1"),
    ],
)
def test_a_bad_label_gives_an_error_row_and_no_outcome(detector, row, message):
    judged = judge(detector, row)
    assert message in judged.results[0].error
    assert not judged.outcomes


def test_the_example_files_are_scored_whole(detector):
    assert {result.status for result in detector.stream(read_records(BUILDING / "check.jsonl"))} == {"ok"}
    done = []
    judged = detector.score_labelled(
        list(read_records(BUILDING / "dev.json")), advance=lambda: done.append(1)
    )
    assert (len(done), len(judged.outcomes), sum(each.hallucinated for each in judged.outcomes)) == (
        40,
        40,
        20,
    )


class Constant(base_detector.NavigationDetector):
    def assess(self, instructions, batch_size):
        return [[0.5] * len(each.spans) for each in instructions]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("labels/dev.json", (20, 209, 48)),
        ("labels/test.json", (75, 632, 92)),
        ("hear/t5_dev40_gold_highlights_corrected.json", (40, 376, 70)),
        ("hear/t5_test75_gold_highlights_corrected.json", (75, 625, 75)),
    ],
)
def test_the_published_labels_are_all_read(shared, name, counts):
    data = shared / "data" / "navigation"
    judged = Constant(tiny_folder(), connectivity=data / "connectivity").score_labelled(
        list(read_records(data / name))
    )
    outcomes = judged.outcomes
    assert (len({o.group for o in outcomes}), len(outcomes), sum(o.hallucinated for o in outcomes)) == counts
    assert all(judged.results[o.row].text[o.span.start : o.span.end] == o.span.text for o in outcomes)
