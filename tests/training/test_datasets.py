import shutil
import weakref
from typing import ClassVar

import numpy as np
import pytest
import tensorflow_datasets as tfds

from hallu_jax import api, registry
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.training.datasets import DatasetBuilder, open_split, prepare
from hallu_jax.training.sources import open_source


class Lines(DatasetBuilder, skip_registration=True):
    summary, homepage = "Lines of text", "https://example.org/lines"
    terms, credit, source_help = "CC0", "Made up", "a folder with lines.txt"
    defaults: ClassVar = {"repeat": 1}

    def features(self):
        return {
            "text": tfds.features.Text(),
            "words": tfds.features.Sequence(tfds.features.Text()),
            "n": np.int64,
        }

    def splits(self, source):
        lines = (source / "lines.txt").read_text(encoding="utf-8").splitlines()
        return {"train": self.examples(lines * self.options["repeat"]), "dev": []}

    def examples(self, lines):
        for number, line in enumerate(lines):
            if line == "bad":
                raise HalluError("a bad line")
            yield {"text": line, "words": line.split(), "n": number}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/lines.txt").write_text("un café\n\nthree\n", encoding="utf-8")
    return tmp_path / "source"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def test_a_set_reads_back_in_order_with_text_decoded(source, data):
    assert prepare(Lines, source, data) == {"train": 3}
    split = open_split("lines:train", data)
    assert split[0] == {"text": "un café", "words": ["un", "café"], "n": 0}
    assert [row["words"] for row in split] == [["un", "café"], [], ["three"]]
    sliced = open_source("lines:train[1:]", data)
    assert [(record.row, record.get("n")) for record in sliced] == [(0, 1), (1, 2)]
    assert sliced.identity != split.identity


def test_identity_follows_content(source, data):
    identities = []
    for repeat in (1, 1, "2"):
        prepare(Lines, source, data, {"repeat": repeat})
        identities.append(open_split("lines:train", data).identity)
    assert identities[0] == identities[1] != identities[2]


@pytest.mark.parametrize(("text", "message"), [("good\nbad", "a bad line"), ("", "no examples")])
def test_a_failed_build_leaves_the_earlier_one(source, data, text, message):
    prepare(Lines, source, data)
    (source / "lines.txt").write_text(text)
    with pytest.raises(HalluError, match=message):
        prepare(Lines, source, data)
    assert len(open_split("lines:train", data)) == 3
    assert [path.name for path in data.iterdir() if path.is_dir()] == ["lines"]


def test_a_folder_of_the_same_name_is_not_replaced(source, data):
    shutil.copytree(source, data / "lines")
    with pytest.raises(HalluError, match="not a prepared data set"):
        prepare(Lines, data / "lines", data)
    assert (data / "lines/lines.txt").exists()


def test_rows_are_streamed(source, data):
    class Row(dict):
        __hash__ = object.__hash__

    alive, counts = weakref.WeakSet(), []

    class Counted(Lines, skip_registration=True):
        def examples(self, lines):
            for row in map(Row, super().examples(lines)):
                alive.add(row)
                counts.append(len(alive))
                yield row

    prepare(Counted, source, data, {"repeat": 50})
    assert len(counts) == 150
    assert max(counts) <= 2


def test_an_archive_is_downloaded_once_and_unpacked(source, data, server):
    archive = server.folder / "published.zip"

    class Published(Lines, skip_registration=True):
        downloads: ClassVar = {"lines.zip": f"{server.address}/published.zip"}

    with pytest.raises(HalluError, match=r"cannot download .* pass --source"):
        prepare(Published, None, data)
    shutil.make_archive(str(server.folder / "published"), "zip", source)
    assert prepare(Published, None, data) == {"train": 3}
    archive.unlink()
    assert prepare(Published, None, data) == {"train": 3}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("lines:dev", "it has: train"),
        ("lines:train[x]", "cannot open"),
        ("other:train", "not prepared"),
        ("rows.csv", "neither a file nor"),
    ],
)
def test_a_source_that_is_not_there_is_explained(source, data, spec, message):
    prepare(Lines, source, data)
    with pytest.raises(HalluError, match=message):
        open_source(spec, data)


def test_a_users_file_is_known_by_its_content(tmp_path):
    for name, label in (("a.csv", 1), ("b.csv", 1), ("c.csv", 0)):
        (tmp_path / name).write_text(f"claim,label\nIt rains.,{label}\n")
    a, b, c = (
        open_source(str(tmp_path / name), columns=[("claim",)]) for name in ("a.csv", "b.csv", "c.csv")
    )
    assert a.identity == b.identity != c.identity
    assert [record.get("claim") for record in [*a, *a]] == ["It rains."] * 2


def test_the_command_prepares_and_lists(source, data, monkeypatch, capsys):
    def hallu_jax_prepare(*arguments):
        status = main(["prepare", *map(str, arguments), "--data-dir", str(data)])
        return status, "".join(capsys.readouterr())

    monkeypatch.setitem(registry.DATASETS, "lines", "hallu_jax.api:Lines")
    monkeypatch.setattr(api, "Lines", Lines, raising=False)
    status, listing = hallu_jax_prepare()
    assert status == 0
    assert listing.count("not prepared") == len(registry.DATASETS)
    assert all(fact in listing for fact in (Lines.homepage, Lines.terms, Lines.source_help, "repeat=1"))
    for arguments, message in [
        (["line"], "the nearest is 'lines'"),
        (["lines"], "needs --source"),
        (["lines", "--source", source / "none"], "there is nothing at"),
        (["lines", "--source", source, "--set", "repeats=2"], "the nearest is 'repeat'"),
        (["lines", "--source", source, "--set", "repeat"], "KEY=VALUE"),
    ]:
        status, output = hallu_jax_prepare(*arguments)
        assert (status, message in output) == (2, True), output
    assert hallu_jax_prepare("lines", "--source", source, "--set", "repeat=2")[0] == 0
    assert "ready: train 6" in hallu_jax_prepare()[1]
    monkeypatch.setattr(Lines, "VERSION", tfds.core.Version("2.0.0"))
    assert "out of date" in hallu_jax_prepare()[1]


@pytest.mark.parametrize(
    ("content", "advice"),
    [("claim\n".encode("utf-16-le"), "save it as UTF-8"), (b"summary\nx\n", "rename yours")],
)
def test_advice_on_a_users_file_names_no_flag_that_train_lacks(tmp_path, content, advice):
    (tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(HalluError, match=f"; {advice}$"):
        list(open_source(str(tmp_path / "rows.csv"), columns=[("claim",)]))
