"""`hallu-jax observe`, with tiny random image models."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from hallu_jax.io.output import holding_outputs, lock_output

torch = pytest.importorskip("torch")
pytest.importorskip("py360convert")

import transformers  # noqa: E402

import hallu_jax  # noqa: E402
from hallu_jax.cli.main import main  # noqa: E402
from hallu_jax.io.model_folder import save_model_folder  # noqa: E402
from hallu_jax.navigation.observe.cameras import VIEW_CAMERA  # noqa: E402
from hallu_jax.navigation.observe.pictures import Picture, find_pictures  # noqa: E402
from hallu_jax.navigation.observe.run import Store  # noqa: E402
from hallu_jax.navigation.scene.formats import open_observations  # noqa: E402
from tests.navigation import image_models  # noqa: E402
from tests.navigation.panoramas import compass, equirectangular, save, spot  # noqa: E402
from tests.navigation.scenes import CONNECTIVITY, PATH, ROUTE, tiny_folder  # noqa: E402


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return image_models.vit(tmp_path_factory.mktemp("vit"))


@pytest.fixture
def pictures(tmp_path):
    for number, name in enumerate(PATH):
        save(tmp_path / f"pictures/cottage/{name}.png", equirectangular(spot(90 * number, 0, radius=40), 32))
    return tmp_path / "pictures"


@pytest.fixture
def observe(pictures, tmp_path, capsys):
    def observe(encoder, output="views.tsv", *flags):
        capsys.readouterr()
        arguments = [
            pictures,
            "--encoder",
            encoder,
            "--output",
            tmp_path / output,
            "--view-height",
            16,
            *flags,
        ]
        return main(["observe", *map(str, arguments)]), "".join(capsys.readouterr())

    return observe


@pytest.mark.parametrize(
    ("make", "loader", "embed"),
    [
        (image_models.vit, "ViTForImageClassification", lambda m, x: m.vit(x).last_hidden_state[:, 0]),
        (image_models.resnet, "ResNetModel", lambda m, x: m(x).last_hidden_state.mean((2, 3))),
        (image_models.clip, "CLIPModel", lambda m, x: m.visual_projection(m.vision_model(x).pooler_output)),
        (
            lambda folder: image_models.clip(folder, vision_only=True),
            "CLIPVisionModelWithProjection",
            lambda m, x: m(x).image_embeds,
        ),
    ],
)
def test_view_features_are_the_encoders_own(observe, pictures, tmp_path, make, loader, embed):
    folder, camera = make(tmp_path / "model"), VIEW_CAMERA.with_height(16)
    status, said = observe(folder, "views.tsv", "--batch-size", 7)
    assert (status, "4 observed" in said, "viewpoints a second" in said) == (0, True, True)
    views = camera.cut(find_pictures(pictures)["cottage", PATH[1]].read(camera.picture_height, None))
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(views, return_tensors="pt").pixel_values
    expected = embed(getattr(transformers, loader).from_pretrained(folder), pixels).detach().numpy()
    seen = open_observations(tmp_path / "views.tsv").panorama("cottage", PATH[1])
    np.testing.assert_allclose(seen.features, expected, atol=1e-4)
    assert (tmp_path / "views.tsv").read_text().startswith("cottage\tkitchen_fridge\t21\t16\t60\t")


def test_a_detector_gives_regions_that_airbert_reads(observe, tmp_path):
    assert observe(image_models.detr(tmp_path / "detr"), "regions.tsv")[0] == 0
    seen = open_observations(tmp_path / "regions.tsv").panorama("cottage", PATH[0])
    assert seen.features.shape == (10, 16)
    assert ((seen.boxes > 0) & (seen.boxes < 1)).all()
    save_model_folder(
        tiny_folder(observations="regions", feature_size=16, directions=None), tmp_path / "airbert"
    )
    detector = hallu_jax.load(
        tmp_path / "airbert", connectivity=CONNECTIVITY, observations=tmp_path / "regions.tsv"
    )
    assert [r.status for r in detector.check([ROUTE | {"instruction": "Turn left."}])] == ["ok"]


def test_captions_describe_their_sector_and_level(observe, pictures, tmp_path, monkeypatch):
    blip = image_models.blip(tmp_path / "blip")
    monkeypatch.setattr("hallu_jax.navigation.observe.image_models.MAX_CAPTION_TOKENS", 3)
    assert "takes a folder" in observe(blip)[1]
    assert observe(blip, "captions")[0] == 0
    before = json.loads((tmp_path / "captions/cottage.json").read_text())

    def red_or_wall(self, pixel_values, **_):
        return torch.where(pixel_values[:, 0, 8, 8] > 0, 6, 10)[:, None]

    monkeypatch.setattr(transformers.BlipForConditionalGeneration, "generate", red_or_wall)
    save(pictures / f"cottage/{PATH[0]}.png", equirectangular(spot(135, 30, radius=12)))
    assert "1 observed, 3 kept" in observe(blip, "captions")[1]
    expected = ["down: wall\nmiddle: wall\ntop: wall"] * 8
    expected[3] = "down: wall\nmiddle: wall\ntop: red"
    assert open_observations(tmp_path / "captions").stored("cottage") == before | {PATH[0]: expected}


def test_a_bad_picture_is_named_and_costs_only_its_viewpoint(observe, pictures, tmp_path, vit):
    folder, whole = pictures / "cottage", equirectangular(compass)
    (folder / "empty.jpg").touch()
    (folder / "cut.jpg").write_bytes(save(tmp_path / "whole.jpg", whole).read_bytes()[:900])
    (folder / "gone.jpg").symlink_to(tmp_path / "nowhere")
    (folder / "phone.heic").touch()
    save(folder / "photo.jpg", whole[:, :96])
    save(folder / "depth.png", whole[..., 0].astype(np.uint16))
    for name in ("twice.jpg", "twice.png", "a\tb.jpg"):
        save(folder / name, whole)
    status, said = observe(vit)
    assert (status, "4 observed, 0 kept, 7 failed" in said) == (1, True)
    for complaint in (
        "empty.jpg is not a picture",
        f"cannot read {folder / 'cut.jpg'}",
        f"cannot read {folder / 'gone.jpg'}",
        "phone.heic",
        "photo.jpg is not an equirectangular panorama: it is 96 x 64",
        "depth.png has one channel",
        "twice.png show this viewpoint",
        "cannot be an id",
    ):
        assert complaint in said
    assert len((tmp_path / "views.tsv").read_text().splitlines()) == 4

    save(folder / "photo.jpg", whole)
    assert "1 observed, 4 kept, 6 failed" in observe(vit)[1]
    assert "earlier record" not in said
    (folder / "photo.jpg").write_text("junk")
    assert "its earlier record stays" in observe(vit)[1]


def test_an_interrupted_run_carries_on_to_the_same_files(observe, tmp_path, vit, monkeypatch):
    observe(vit, "whole.tsv")
    read = Picture.read

    def interrupted(picture, *arguments):
        if picture.viewpoint == "kitchen_table":
            raise KeyboardInterrupt
        return read(picture, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Picture, "read", interrupted)
        status, said = observe(vit)
    assert (status, "carries on" in said, (tmp_path / "views.tsv").exists()) == (130, True, False)
    with (tmp_path / "views.tsv.partial").open("ab") as journal:
        journal.write(b"cottage\tkitchen_table\t0\thalf a li")
    assert "2 observed, 2 kept" in observe(vit)[1]
    assert sorted(file.name for file in tmp_path.glob("*views*")) == ["views.tsv", "views.tsv.origin"]
    for ending in ("tsv", "tsv.origin"):
        assert (tmp_path / f"views.{ending}").read_bytes() == (tmp_path / f"whole.{ending}").read_bytes()

    (tmp_path / "views.tsv").write_bytes((tmp_path / "whole.tsv").read_bytes()[:-9])
    assert "1 observed, 3 kept" in observe(vit)[1]
    assert (tmp_path / "views.tsv").read_bytes() == (tmp_path / "whole.tsv").read_bytes()


def test_pictures_are_read_only_a_little_ahead_of_the_model(observe, pictures, vit, monkeypatch):
    for number in range(12):
        shutil.copy(pictures / f"cottage/{PATH[0]}.png", pictures / f"cottage/{number}.png")
    events, read, add = [], Picture.read, Store.add
    monkeypatch.setattr(Picture, "read", lambda *arguments: events.append(1) or read(*arguments))
    monkeypatch.setattr(Store, "add", lambda *arguments: events.append(-1) or add(*arguments))
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    observe(vit)
    assert (len(events), np.cumsum(events).max() <= 2) == (32, True)


def test_the_graph_names_the_viewpoints(observe, pictures, vit):
    save(pictures / "cottage/cellar.png", equirectangular(compass))
    status, said = observe(vit, "views.tsv", "--connectivity", CONNECTIVITY)
    assert (status, "4 observed" in said) == (0, True)
    assert "not in the graph: 1, such as cellar" in said
    assert "viewpoints with no picture: 15" in said


def test_what_cannot_be_done_is_refused_and_nothing_is_lost(observe, tmp_path, vit):
    observe(vit)
    (tmp_path / "theirs.tsv").write_text("precious")
    before = (tmp_path / "views.tsv").read_bytes()
    deeper, cut = (Path(shutil.copytree(vit, tmp_path / name)) for name in ("deeper", "cut"))
    transformers.AutoConfig.from_pretrained(vit, num_hidden_layers=2).save_pretrained(deeper)
    (cut / "model.safetensors").write_bytes(b"cut")
    for arguments, complaint in (
        ([image_models.vit(tmp_path / "other", seed=1)], "choose another --output"),
        ([vit, "views.tsv", "--view-height", 32], "from views 16 pixels high"),
        ([vit, "theirs.tsv"], "did not make it"),
        ([vit, "views.h5"], "ends in .tsv"),
        ([vit, "absent/views.tsv"], "no folder"),
        ([tmp_path / "pictures"], "cannot load"),
        ([cut], "cannot load"),
        ([deeper], "of its weights"),
    ):
        status, said = observe(*arguments)
        assert (status, complaint in said) == (2, True), said
    with holding_outputs():
        lock_output(tmp_path / "views.tsv")
        assert "another run is writing" in observe(vit)[1]
    assert ((tmp_path / "views.tsv").read_bytes(), (tmp_path / "theirs.tsv").read_text()) == (
        before,
        "precious",
    )


def test_a_model_refuses_another_encoders_observations_where_both_are_known(observe, tmp_path, vit):
    observe(vit)
    observe(shutil.copytree(vit, tmp_path / "renamed"), "renamed.tsv")
    observe(image_models.vit(tmp_path / "other", seed=1), "other.tsv")
    shutil.copy(tmp_path / "other.tsv", tmp_path / "unknown.tsv")
    encoder = open_observations(tmp_path / "views.tsv").image_encoder
    assert encoder.name == vit.name  # Model folders store it, and hold no path.
    for name, known in (("known", encoder), ("unknown", None)):
        save_model_folder(
            tiny_folder(observations="views", feature_size=16, image_encoder=known), tmp_path / name
        )

    def load(model, observations):
        return hallu_jax.load(
            tmp_path / model, connectivity=CONNECTIVITY, observations=tmp_path / observations
        )

    for accepted in (("known", "renamed.tsv"), ("known", "unknown.tsv"), ("unknown", "other.tsv")):
        load(*accepted)
    with pytest.raises(hallu_jax.HalluError, match=r"trained on observations by .*vit.* made by .*other"):
        load("known", "other.tsv")
