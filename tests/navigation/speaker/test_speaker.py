import json
import re
import sys
from functools import partial

import jax
import numpy as np
import pytest

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError, RowError
from hallu_jax.navigation.graph import Route
from hallu_jax.navigation.speaker.descriptions import bleu_intervals
from hallu_jax.navigation.speaker.detector import SpeakerTokenizer
from hallu_jax.navigation.speaker.train import SpeakerTask
from hallu_jax.training.loop import train
from tests.navigation.scenes import BUILDING, CAPTIONS, CONNECTIVITY, PATH, ROUTE, encoded
from tests.navigation.speakers import SCENE_FLAGS, cottage_config, tiny_speaker_config
from tests.tiny import VOCABULARY, tiny_tokenizer

pytestmark = pytest.mark.slow

RIGHT_TURN = Route("cottage", tuple(PATH), 0.0)


def corners():
    """The example's paths, with instructions that differ in one word."""
    for row in json.loads((BUILDING / "train.json").read_text())[:64]:
        if side := re.search("left|right", row["instructions"][0]):
            yield row | {"instructions": [f"At the corner, turn {side[0]} and stop."]}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    views = tmp_path_factory.mktemp("views") / "views.tsv"
    features = encoded(np.arange(36) / 36)
    names = json.loads((CAPTIONS / "cottage.json").read_text())
    views.write_text("".join(f"cottage\t{name}\t640\t480\t60\t{features}\n" for name in names))
    return {"connectivity": CONNECTIVITY, "observations": views}


@pytest.fixture(scope="module")
def scene_flags(scene):
    return [f"--{name}={path}" for name, path in scene.items()]


@pytest.fixture(scope="module")
def settings(scene):
    file = scene["observations"].with_name("train.json")
    file.write_text(json.dumps(list(corners())))
    chosen = {"data.train": file, "data.observations": scene["observations"], "optimizer.learning_rate": 1e-2}
    chosen |= dict.fromkeys(("dropout", "model.feature_dropout", "model.step_dropout"), 0)
    return chosen | {"model.width": 16, "model.angle_size": 4, "num_steps": 120, "batch_size": 8}


@pytest.fixture(scope="module")
def model(settings, tmp_path_factory):
    config = cottage_config("speaker_cpu", **settings)
    return train(SpeakerTask(config), config, tmp_path_factory.mktemp("speaker"))


@pytest.fixture(scope="module")
def speaker(model, scene):
    return hallu_jax.load_speaker(model, **scene)


@pytest.fixture
def describe(model, scene_flags, tmp_path):
    def describe(rows, *flags):
        file = tmp_path / "paths.jsonl"
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return main(["describe", str(file), "--model", str(model), *scene_flags, *map(str, flags)])

    return describe


def test_the_trained_speaker_is_better_with_the_right_path(describe, capsys):
    pytest.importorskip("sacrebleu")
    assert describe(corners(), "--bleu") == 0
    right, _, _, _, _, _, _, least_gain, _ = map(float, re.findall(r"-?\d+\.\d", capsys.readouterr().out))
    assert right > 95
    assert least_gain > 10


def test_as_a_detector_it_flags_unlikely_words(model, scene, speaker):
    detector = hallu_jax.load(model, **scene)
    assert detector.folder.threshold.origin == "fitted for F1 on 40 labels of dev.json"
    rows = [ROUTE | {"instruction": f"At the corner, turn {side} and stop."} for side in ("right", "left")]
    too_long, invisible = {"instruction": "left." * 300}, {"instruction": "Go \u200b on", "spans": [[3, 4]]}
    true, wrong, *bad = detector.check([*rows, ROUTE | too_long, ROUTE | invisible])
    right, left = (next(w for w in each.words if w.text in ("left", "right")) for each in (true, wrong))
    assert left.p_hallucinated > 0.5 > right.p_hallucinated
    (scored,) = speaker.score([wrong.text], [RIGHT_TURN])
    assert left.p_hallucinated == pytest.approx(1 - scored.probability(left), abs=1e-5)
    assert "limit is 512" in bad[0].error
    assert "nothing that the model can read" in bad[1].error


def test_a_sample_depends_on_its_route_and_seed_alone(speaker, monkeypatch):
    sample = partial(speaker.describe, temperature=5.0, max_length=8)
    lost, other = Route("cottage", ("nowhere",), 0.0), Route("cottage", tuple(PATH[:2]), 1.0)
    first, error, second = sample([RIGHT_TURN, lost, RIGHT_TURN], seeds=[1, 1, 2])
    assert isinstance(error, RowError)
    monkeypatch.setattr("hallu_jax.navigation.speaker.detector._FIRST_LENGTH", 3)  # So it is written twice.
    assert sample([other, other, RIGHT_TURN], seeds=[0, 1, 1])[2].text == first.text != second.text


def test_an_instruction_scores_as_it_was_written(speaker):
    (written,) = speaker.describe([RIGHT_TURN])
    (scored,) = speaker.score([written.text], [RIGHT_TURN])
    assert written.text == "At the corner, turn right and stop."
    np.testing.assert_allclose(written.tokens, scored.tokens, atol=1e-4)


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_what_describe_writes_is_input_to_check(describe, model, scene_flags, tmp_path, name):
    rows = [ROUTE | {"id": "a", "generated_instrs": ["Stale."]}, ROUTE | {"scan": "castle"}]
    assert describe(rows, "--samples", 2, "--output", tmp_path / name) == 1
    output = tmp_path / "checked.jsonl"
    assert (
        main(["check", str(tmp_path / name), "--model", str(model), *scene_flags, f"--output={output}"]) == 1
    )
    checked = [json.loads(line) for line in output.read_text().splitlines()]
    assert [(row["id"] or None, row["status"]) for row in checked] == [("a", "ok")] * 2 + [
        (None, "error")
    ] * 2
    assert "unknown building" in checked[2]["input"]["error"]


def test_an_instruction_that_was_cut_off_says_so(describe, capsys):
    assert describe([ROUTE], "--max-length", 3, "--output", "-") == 0
    out, err = capsys.readouterr()
    row = json.loads(out)
    assert (row["finished"], len(row["words"])) == (False, 3)
    assert row["log_probability"] == pytest.approx(sum(np.log(word["probability"]) for word in row["words"]))
    assert "stopped by --max-length" in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seed=1"], "only with --samples"),
        (["--samples=1", "--temperature=0"], "temperature must be above 0"),
        (["--bleu"], "needs people's `instructions`"),
        (["--model=every-word"], "not a speaker"),
    ],
)
def test_describe_explains_what_it_cannot_do(describe, capsys, flags, message):
    if "--bleu" in flags:
        pytest.importorskip("sacrebleu")
    assert describe([ROUTE], *flags) == 2
    assert message in capsys.readouterr().err


def test_training_can_go_on_from_a_speaker(model, settings, speaker):
    task = SpeakerTask(cottage_config("speaker_cpu", init_from=model, **settings | {"model.width": 64}))
    examples = task.examples(*task.config.data.train)
    _, outputs = jax.jit(task.loss)(task.pretrained_params(), task.collate([examples[0]], 40), None)
    row = next(corners())
    (scored,) = speaker.score(row["instructions"][:1], [Route("cottage", tuple(row["path"]), row["heading"])])
    assert outputs["nats"][0] == pytest.approx(-scored.log_probability, abs=1e-3)


@pytest.mark.parametrize("key", ["model.heads", "model.angle_size", "model.step_dropout"])
def test_sizes_that_do_not_fit_are_refused(key):
    with pytest.raises(HalluError, match=r"model\..* must be"):
        SpeakerTask(cottage_config("speaker_cpu", **{key: 5}))


def test_word_pieces_are_written_as_sentences():
    tokenizer = SpeakerTokenizer(tiny_tokenizer(), tiny_speaker_config())
    text = "The ferry's late, not closed. A half-open bridge."
    ids, offsets = tokenizer.tokenize(text)
    assert tokenizer.decode(ids.tolist()) == (text, offsets)
    assert [VOCABULARY[i] for i in np.flatnonzero(tokenizer.allowed_tokens()[:9])] == ["[SEP]", "the"]


def test_bleu_names_its_extra_before_anything_is_read(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "sacrebleu", None)
    assert main(["describe", "absent.jsonl", "--model", "absent", *map(str, SCENE_FLAGS), "--bleu"]) == 2
    assert "--bleu needs the extra [speaker]: pip install sacrebleu" in capsys.readouterr().err


def test_bleu_is_the_librarys_corpus_bleu():
    sacrebleu = pytest.importorskip("sacrebleu")
    references = [
        ["Walk to the door and stop.", "Go to the door."],
        ["Turn left at the old sofa.", "Go left."],
    ]
    own, wrong = ["walk to the door and wait.", "Turn left."], ["Turn left at the door.", "Walk to the sofa."]
    found = bleu_intervals(own, wrong, references)
    for name, texts in (("right_path", own), ("wrong_path", wrong)):
        expected = sacrebleu.corpus_bleu(texts, list(zip(*references, strict=True)), lowercase=True)
        assert found[name].value == pytest.approx(expected.score)
