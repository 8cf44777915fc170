"""Builds and reads TFDS data sets as ArrayRecord files, with no TensorFlow and no cloud look-ups."""

import abc
import contextlib
import hashlib
import io
import json
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from filelock import FileLock
from tensorflow_datasets.core import file_adapters
from tensorflow_datasets.core.utils import gcs_utils

from hallu_jax.errors import HalluError
from hallu_jax.io.downloads import cache_dir, downloading
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.io.staging import staged_path
from hallu_jax.training.cache import writing_records
from hallu_jax.training.settings import parse_value, unknown_key

FORMAT_VERSION = 1
RECEIPT = "prepared.json"  # Beside TFDS's own files: how the set was made, and a digest of each split.

gcs_utils._is_gcs_disabled = True  # Or TFDS asks Google's bucket about every name.
logger = logging.getLogger(__name__)

Row = Mapping[str, Any]


class DatasetBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The base class of data sets. A subclass states the facts below and writes `features` and `splits`.

    Its name is its class name in snake case. Raise `VERSION` whenever the examples would change.
    """

    VERSION = tfds.core.Version("1.0.0")
    summary: ClassVar[str]
    homepage: ClassVar[str]  # Where it is published.
    terms: ClassVar[str]
    credit: ClassVar[str]
    source_help: ClassVar[str]  # What `--source` must point at.
    downloads: ClassVar[Mapping[str, str]] = {}  # File name to stable address, for use without `--source`.
    defaults: ClassVar[Mapping[str, Any]] = {}  # The options of `--set`: str, int, float or bool.

    def __init__(self, *, source: Path | None = None, options: Row | None = None, **kwargs: Any) -> None:
        self.source = source
        self.options = self._checked(options or {})
        self.digests: dict[str, str] = {}
        super().__init__(file_format="array_record", **kwargs)

    @abc.abstractmethod
    def features(self) -> Mapping[str, Any]:
        """Returns the `tfds.features` of one example. `self.options` is set."""

    @abc.abstractmethod
    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        """Returns each split's examples. They are streamed, split by split, and keep their order.

        `source` is the user's path, or a folder with `downloads` in it, archives unpacked in place.
        """

    @classmethod
    def _checked(cls, options: Row) -> dict[str, Any]:
        checked = dict(cls.defaults)
        for key, value in options.items():
            if key not in cls.defaults:
                raise unknown_key(key, cls.defaults, f"an option of {cls.name}")
            checked[key] = parse_value(key, value, cls.defaults[key]) if isinstance(value, str) else value
        return checked

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.summary,
            features=tfds.features.FeaturesDict(dict(self.features())),
            homepage=self.homepage,
            citation=self.credit,
            license=self.terms,
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> Mapping[str, Iterable[Row]]:
        assert self.source is not None
        return self.splits(self.source)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        # TFDS's own writers hold a whole shard, or a gigabyte, in memory.
        splits = self._shard_iterators_per_split(dl_manager)
        written = [self._write_split(name, rows) for name, rows in splits.items()]
        if not any(split.num_examples for split in written):
            raise HalluError(f"found no examples in {self.source}; --source is {self.source_help}")
        self.info.set_splits(tfds.core.SplitDict([split for split in written if split.num_examples]))

    def _write_split(self, name: str, rows: Iterable[Row]) -> tfds.core.SplitInfo:
        digest, count = hashlib.sha256(), 0

        def serialized() -> Iterator[tuple[int, bytes]]:
            nonlocal count
            for count, row in enumerate(rows, 1):
                digest.update(fingerprint(row).encode())
                yield count, self.info.features.serialize_example(row)

        template = self._get_filename_template(split_name=name)
        path = template.sharded_filepath(shard_index=0, num_shards=1)
        with writing_records(path):
            file_adapters.ArrayRecordFileAdapter.write_examples(path, serialized())
        if count:
            self.digests[name] = digest.hexdigest()[:32]
        return tfds.core.SplitInfo(
            name=name, shard_lengths=[count], num_bytes=path.stat().length, filename_template=template
        )


class PreparedSplit(Sequence[dict[str, Any]]):
    """Gives random access to one split, with text as `str`. `identity` changes when its examples do."""

    def __init__(self, source: Any, identity: str) -> None:
        self._source = source
        self.identity = identity

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: Any) -> Any:
        positions = range(len(self))[index]
        if isinstance(positions, range):
            return [self[position] for position in positions]
        return _decoded(self._source[positions])


def data_folder(data_dir: str | Path | None = None) -> Path:
    return Path(data_dir).expanduser().absolute() if data_dir else cache_dir("datasets")


def prepare(
    builder_class: type[DatasetBuilder],
    source: str | Path | None = None,
    data_dir: str | Path | None = None,
    options: Row | None = None,
) -> dict[str, int]:
    """Builds a set whole or not at all, in place of any earlier build, and returns each split's size."""
    name, root = builder_class.name, data_folder(data_dir)
    options = builder_class._checked(options or {})
    if source and not Path(source).expanduser().exists():
        raise HalluError(f"there is nothing at {source}; for {name}, --source is {builder_class.source_help}")
    if not source and not builder_class.downloads:
        raise HalluError(f"{name} needs --source: {builder_class.source_help} ({builder_class.homepage})")
    if (root / name).exists() and receipt(name, root) is None:
        raise HalluError(f"{root / name} exists and is not a prepared data set; choose another --data-dir")
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f".{name}.lock"), staged_path(root / name) as staged:
        path = Path(source).expanduser() if source else _download(builder_class, root / "downloads" / name)
        (build := staged.with_name("tfds")).mkdir()
        builder = builder_class(source=path, options=options, data_dir=build)
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS would announce the staging folder.
            builder.download_and_prepare(download_config=offline)
        sizes = {split: info.num_examples for split, info in builder.info.splits.items()}
        facts = {"format_version": FORMAT_VERSION, "version": str(builder.version), "options": options}
        facts |= {"source": str(path.absolute()), "sizes": sizes, "digests": builder.digests}
        (Path(builder.data_dir) / RECEIPT).write_text(json.dumps(facts, indent=2) + "\n", encoding="utf-8")
        (build / name).rename(staged)
    return sizes


def receipt(name: str, data_dir: str | Path | None = None) -> dict[str, Any] | None:
    """Returns the `version`, `options`, `source` and `sizes` of a prepared set, or None if there is none."""
    path = next((data_folder(data_dir) / name).glob(f"*/{RECEIPT}"), None)
    return json.loads(path.read_text(encoding="utf-8")) if path else None


def open_split(spec: str, data_dir: str | Path | None = None) -> PreparedSplit:
    """Opens `NAME:SPLIT`. The split may be sliced as in TFDS: `factcc:train[:1000]`, `provo:dev[50%:]`."""
    name, _, split = spec.partition(":")
    root = data_folder(data_dir)
    facts = receipt(name, root)
    if facts is None:
        raise HalluError(f"'{name}' is not prepared in {root}; see `hallu-jax prepare`")
    if facts["format_version"] != FORMAT_VERSION:
        raise HalluError(f"{name} was prepared by another version of hallu_jax; prepare it again")
    whole = split.partition("[")[0]
    if whole not in facts["sizes"]:
        raise HalluError(f"{name} has no split '{whole}'; it has: {', '.join(facts['sizes'])}")
    try:
        source = tfds.builder_from_directory(root / name / facts["version"]).as_data_source(split)
    except (AssertionError, ValueError) as error:
        raise HalluError(f"cannot open {spec}: {str(error).strip().splitlines()[0]}") from error
    return PreparedSplit(source, fingerprint([facts["digests"][whole], split]))


def _download(builder_class: type[DatasetBuilder], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, address in builder_class.downloads.items():
        if (folder / name).exists():
            continue
        try:
            with downloading(address, folder / name) as file:
                if name.endswith(".zip"):
                    shutil.unpack_archive(file, folder, "zip")
                elif name.endswith((".tar", ".tar.gz", ".tgz")):
                    shutil.unpack_archive(file, folder, "tar", filter="data")
        except OSError as error:
            raise HalluError(
                f"cannot download {address} ({error}); get it yourself and pass --source: "
                f"{builder_class.source_help}"
            ) from error
    return folder


def _decoded(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, dict):
        return {key: _decoded(item) for key, item in value.items()}
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.kind in "OS"):
        return [_decoded(item) for item in value]
    return value
