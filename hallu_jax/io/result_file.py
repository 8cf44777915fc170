"""The output of `check`, written row by row so that an interrupted run can carry on."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from pydantic import TypeAdapter

from hallu_jax.errors import HalluError
from hallu_jax.io.output import TEXT_OUTPUT, partial_path
from hallu_jax.io.result_formats import FORMATS
from hallu_jax.results import Result


class ResultFile:
    """Rows go to `working`, which is a `.partial` file wherever an earlier output must be kept safe."""

    def __init__(self, path: Path, *, resume: bool) -> None:
        self._format = FORMATS[path.suffix.lower()]()
        self.path = path.resolve()
        partial = partial_path(self.path)
        self.working = partial if partial.exists() or (path.exists() and not resume) else self.path
        self._kept_bytes = 0
        self._stream: IO[str] | None = None

    @property
    def written(self) -> bool:
        return self._stream is not None

    def earlier(self) -> Iterator[Result]:
        """The whole rows that an earlier run left. Rows written after this is exhausted follow them."""
        if not self.working.exists():
            return
        adapter = TypeAdapter(Result)
        with self.working.open("rb") as stream:
            whole_lines = (line.decode() for line in stream if line.endswith(b"\n"))
            try:
                if not self._format.opening.startswith(stream.read(len(self._format.opening))):
                    raise ValueError("it starts otherwise")
                stream.seek(0)
                for row in self._format.decode(whole_lines):
                    yield adapter.validate_python(row)
                    self._kept_bytes = stream.tell()
            except (ValueError, KeyError) as error:
                raise HalluError(f"cannot resume: {self.working} is not an output of check") from error

    def write(self, result: Result) -> None:
        if self._stream is None:
            self._stream = self.working.open("a", **TEXT_OUTPUT)
            self._stream.truncate(self._kept_bytes)
        self._stream.write(self._format.encode(result))
        self._stream.flush()

    def close(self) -> None:
        if self._stream is not None:
            os.fsync(self._stream.fileno())
            self._stream.close()

    def publish(self) -> None:
        self.working.replace(self.path)
