import dataclasses
import json
import pickle
import shutil

import lmdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.api import convert_model
from hallu_jax.errors import HalluError, RowError
from hallu_jax.io.record import Record
from hallu_jax.navigation.airbert.detector import AirbertDetector, AirbertSettings
from hallu_jax.navigation.graph import Buildings, Route
from hallu_jax.navigation.inputs.instructions import InstructionEncoder
from hallu_jax.navigation.inputs.paths import pool_directions
from hallu_jax.navigation.inputs.regions import RegionEncoder
from hallu_jax.navigation.rows import mark, marked_span, read_route
from hallu_jax.navigation.scene.formats import open_observations
from hallu_jax.navigation.scene.observations import Panorama
from tests.navigation.random_scene import region_inputs, write_building, write_regions
from tests.navigation.scenes import AIRBERT_TINY, CAPTIONS, CONNECTIVITY, PATH, tiny_config
from tests.tiny import VOCABULARY, tiny_tokenizer

TEXTS = InstructionEncoder(tiny_tokenizer(), 64, span_types=True)


@pytest.fixture(scope="module")
def golden(shared):
    folder = shared / "golden" / "region_features"
    return folder, np.load(folder / "expected.npz"), json.loads((folder / "examples.json").read_text())


@pytest.fixture(scope="module")
def converted():
    return convert_model(AIRBERT_TINY, settings={"max_regions": "4"}).folder


def authors_paths(folder, converted, max_regions):
    return RegionEncoder(
        Buildings(folder / "connectivity"),
        open_observations(folder / "features.lmdb"),
        AirbertSettings(observations="regions", max_regions=max_regions),
        converted.components["airbert"].config,
    )


def test_paths_match_the_authors_without_their_padding(golden, converted):
    folder, expected, items = golden
    paths = authors_paths(folder, converted, max_regions=4)
    for index, item in enumerate(items.values()):
        route = read_route(Record(0, item))
        path, real = paths.encode(route), expected["region_mask"][index] == 1
        kept = path.locations[:, 11] < expected["max_path_length"]
        assert path.locations[-1, 11] == len(route.path) - 1
        np.testing.assert_allclose(path.features[kept], expected["region_features"][index, real], atol=1e-5)
        np.testing.assert_allclose(path.locations[kept], expected["region_locations"][index, real], atol=1e-5)
        headings = paths.buildings.geometry(route).headings
        np.testing.assert_allclose(
            np.exp(1j * headings), np.exp(1j * expected[f"headings_{index}"]), atol=1e-6
        )


def test_the_restated_encoding_is_the_authors(golden, tmp_path):
    folder, expected, items = golden
    copy = shutil.copytree(folder / "features.lmdb", tmp_path / "copy")  # LMDB opens a store only once.
    with (
        lmdb.open(str(copy), readonly=True, lock=False) as store,
        store.begin() as reader,
    ):
        records = {key.decode().partition("-")[2]: pickle.loads(value) for key, value in reader.cursor()}
    for index, item in enumerate(items.values()):
        features, locations = region_inputs(folder, item, records, slots=4)
        kept, real = locations[:, 11] < expected["max_path_length"], expected["region_mask"][index] == 1
        np.testing.assert_allclose(features[kept], expected["region_features"][index, real], atol=1e-5)
        np.testing.assert_allclose(locations[kept], expected["region_locations"][index, real], atol=1e-5)


@pytest.mark.parametrize("slots", [4, 101])
def test_paths_through_a_random_building_match_the_restated_encoding(tmp_path, converted, slots):
    routes = write_building(tmp_path, [2, 5, 7])
    records = write_regions(tmp_path, routes, converted.components["airbert"].config.feature_size)
    paths = authors_paths(tmp_path, converted, max_regions=slots)
    for route in routes:
        features, locations = region_inputs(tmp_path, route, records, slots=slots)
        path = paths.encode(read_route(Record(0, route)))
        np.testing.assert_allclose(path.features, features, atol=1e-5)
        np.testing.assert_allclose(path.locations, locations, atol=1e-5)


def test_an_uncut_record_matches_the_authors(golden, converted):
    folder, expected, _ = golden
    panorama = open_observations(folder / "features.lmdb").panorama(*str(expected["reader_key"]).split("-"))
    locations = expected["reader_locations"][1:]
    np.testing.assert_array_equal(panorama.features, expected["reader_features"][1:])
    np.testing.assert_allclose(panorama.boxes, locations[:, :5], atol=1e-6)
    np.testing.assert_allclose(
        np.sin(panorama.headings - expected["reader_heading"]), locations[:, 5], atol=1e-5
    )


def test_instructions_match_the_authors_but_are_never_cut(golden, converted):
    _, expected, items = golden
    network = converted.components["airbert"]
    texts = InstructionEncoder(network.tokenizer, network.config.text.max_length)
    ours = [texts.encode(text) for item in items.values() for text in item["generated_instrs"]]
    for ids, theirs in zip(ours, expected["input_ids"].reshape(6, 20), strict=True):
        assert [*ids[:-1][:19], ids[-1]] == theirs[theirs > 0].tolist()
    assert max(map(len, ours)) > 20


def test_scores_match_the_authors_where_they_cut_nothing(golden, converted):
    folder, _, items = golden
    detector = AirbertDetector(
        converted, connectivity=folder / "connectivity", observations=folder / "features.lmdb"
    )
    results = detector.check(items.values())
    scored = next(iter(json.loads((folder / "sigmoid_scores.json").read_text()).values()))
    assert [(r.row, r.item, r.status) for r in results] == [(r, i, "ok") for r in (0, 1) for i in (0, 1, 2)]
    assert [1 - r.p_hallucinated for r in results[:3]] == pytest.approx(scored["sigmoid_output"], abs=1e-4)


def test_markers_are_single_tokens_and_other_special_tokens_are_text():
    pieces = [VOCABULARY[index] for index in TEXTS.encode("The [unused0][unused2] [unused1] [SEP]")]
    assert pieces == [
        "[CLS]",
        "the",
        "[unused0]",
        "[unused2]",
        "[unused1]",
        "[",
        "s",
        "##e",
        "##p",
        "]",
        "[SEP]",
    ]


def test_span_types_cover_the_markers_and_what_they_enclose():
    batch = TEXTS.pad([TEXTS.encode(mark("the river ferry", 4, 9))], 8)
    assert batch["token_type_ids"].tolist() == [[0, 0, 1, 1, 1, 0, 0, 0]]
    assert batch["text_mask"].sum() == 7


def test_the_position_table_is_the_limit():
    assert len(TEXTS.encode(mark("the " * 59 + "ferry", 236, 241))) == 64
    with pytest.raises(RowError, match=r"65 tokens.*limit is 64"):
        TEXTS.encode(mark("the " * 60 + "ferry", 240, 245))


@given(st.text(), st.text(min_size=1).filter(str.strip), st.text())
def test_a_marked_span_is_found_again(before, word, after):
    marked = mark(before + word + after, len(before), len(before + word))
    span = marked_span(marked)
    assert marked[span.start : span.end] == span.text == word.strip()


def test_pooled_directions_start_ahead_and_go_clockwise():
    compass = Panorama(np.eye(4, dtype=np.float32), np.radians([0, 90, 180, 270]), np.zeros(4))
    np.testing.assert_allclose(
        pool_directions(compass, np.pi / 2, 4).features, np.roll(np.eye(4), 1, 1), atol=1e-6
    )
    np.testing.assert_allclose(
        pool_directions(compass, -np.pi / 4, 1).features, [[0.5, 0, 0, 0.5]], atol=1e-6
    )


@pytest.mark.parametrize(("directions", "tokens"), [(None, 9), (4, 5), (0, 1)])
def test_directions_set_the_tokens_of_a_step(directions, tokens):
    settings = AirbertSettings(observations="captions", directions=directions)
    paths = RegionEncoder(Buildings(CONNECTIVITY), open_observations(CAPTIONS), settings, tiny_config())
    path = paths.encode(Route("cottage", tuple(PATH), 0.0))
    assert path.locations[:, 11].tolist() == np.repeat(range(4), tokens).tolist()
    assert path.locations[::tokens, 12] == pytest.approx([0, 1, 0, 0])  # The sine of each turn.


@pytest.mark.parametrize(
    ("kind", "width", "message"), [("regions", 256, "reads region features"), ("captions", 9, "width 9")]
)
def test_observations_must_be_those_the_model_reads(kind, width, message):
    config = dataclasses.replace(tiny_config(), feature_size=width)
    with pytest.raises(HalluError, match=message):
        RegionEncoder(
            Buildings(CONNECTIVITY), open_observations(CAPTIONS), AirbertSettings(observations=kind), config
        )
