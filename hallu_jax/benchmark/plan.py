"""Names what can be measured. It imports nothing heavy, since each measurement has its own process."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

_HERE = "hallu_jax.benchmark"
# Each function takes its options and a scratch folder, and gives a list of entries for the JSON.
COMPARISONS = {
    "bert_forward": f"{_HERE}.comparisons.bert:bert_forward",
    "bert_train": f"{_HERE}.comparisons.training:bert_train",
    "gaze_train_paper": f"{_HERE}.comparisons.training:gaze_train_paper",
    "claims_check": f"{_HERE}.comparisons.claims:claims_check",
    "answers_check": f"{_HERE}.comparisons.answers:answers",
    "answers_check_int8": f"{_HERE}.comparisons.answers:answers",
    "airbert_exact": f"{_HERE}.comparisons.airbert:airbert",
    "airbert_one_pass": f"{_HERE}.comparisons.airbert:airbert",
}
READ_FILES = ("claims_check", "answers_check", "answers_check_int8")
CHECKS = {
    "startup": f"{_HERE}.checks:startup",
    "latency": f"{_HERE}.checks:latency",
    "scaling": f"{_HERE}.checks:scaling",
    "input_pipeline": f"{_HERE}.checks:input_pipeline",
}
MEASURE, ESTIMATE = f"{_HERE}.sweep:measure", f"{_HERE}.estimate:estimate"
CUDA_PLUGIN = "jax_plugins.xla_cuda12"  # The one that the extra [estimate] installs.


@dataclass(frozen=True)
class Options:
    """Holds the options of comparisons and checks."""

    rounds: int | None = None
    file: Path | None = None
    compile_peers: bool = True


@dataclass(frozen=True)
class Point:
    """Holds one setting of a config. None leaves a key as the config has it."""

    config: str
    overrides: tuple[str, ...] = ()
    batch_size: int | None = None
    length: int | None = None
    precision: str | None = None
    num_devices: int | None = None
    steps: int = 10
    fixed_batch: bool = False
    target: str | None = None  # A GPU to compile for, in place of this machine's devices.

    @property
    def flags(self) -> list[str]:
        keys = [key for key in ("batch_size", "precision", "num_devices") if getattr(self, key)]
        return [*self.overrides, *(f"--config.{key}={getattr(self, key)}" for key in keys)]

    def __str__(self) -> str:
        length = [f"length={self.length}"] if self.length else []
        return " ".join([self.config, *(flag.removeprefix("--config.") for flag in self.flags), *length])


class Job(NamedTuple):
    title: str
    section: str  # The list in the JSON that its entries join.
    function: str
    options: Any
    names: tuple[str, ...] = ()  # If any, only the entries with these names are kept.
