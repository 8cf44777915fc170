"""Shows a run's metrics in TensorBoard, in Weights & Biases and as a picture of its curves."""

import math
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

from ml_collections import ConfigDict

from hallu_jax.errors import HalluError, one_line
from hallu_jax.io.output import write_whole
from hallu_jax.io.staging import staged_path
from hallu_jax.training.workdir import CURVES, logged_metrics

RUN_ID = "wandb_id.txt"

_COLUMNS = 3


class Board:
    """Writes scalars for TensorBoard.

    It does so as it is called, since `SummaryWriter`'s thread dies on a full disk, and its queue then blocks.
    """

    def __init__(self, folder: Path, start: int) -> None:
        from tensorboardX.event_file_writer import EventsWriter  # It imports PyTorch if that is installed.
        from tensorboardX.proto.event_pb2 import Event, SessionLog

        folder.mkdir(exist_ok=True)
        self._event = Event
        self._writer = EventsWriter(str(folder / "events"), f".{start}")
        # Makes TensorBoard drop what an earlier attempt logged from this step on.
        restart = SessionLog(status=SessionLog.START)
        self._writer.write_event(Event(wall_time=time.time(), step=start + 1, session_log=restart))

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        summary = {"value": [{"tag": name, "simple_value": value} for name, value in scalars.items()]}
        self._writer.write_event(self._event(wall_time=time.time(), step=step, summary=summary))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


class WandbLog:
    """Logs scalars to Weights & Biases, as one run for each workdir, however often it resumes.

    `WANDB_*` variables set the rest.
    """

    def __init__(self, workdir: Path, config: ConfigDict) -> None:
        import wandb

        if not (workdir / RUN_ID).exists():
            write_whole(workdir / RUN_ID, uuid.uuid4().hex)
        try:
            self._run = wandb.init(
                project=config.wandb_project,
                name=workdir.name,
                id=(workdir / RUN_ID).read_text(encoding="utf-8"),
                resume="allow",
                dir=workdir,
                config=config.to_dict(),
                allow_val_change=True,
            )
        except wandb.Error as error:
            raise HalluError(
                f"cannot log to Weights & Biases ({one_line(error)}); log in, or set WANDB_MODE=offline"
            ) from error
        # Its own step may not go back, as ours does when a killed run resumes.
        self._run.define_metric("*", step_metric="step")

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        self._run.log({"step": step, **scalars})

    def close(self) -> None:
        self._run.finish()


def draw_curves(workdir: Path) -> None:
    from matplotlib.figure import Figure  # Without pyplot, which would choose a backend for the process.

    lines = logged_metrics(workdir)
    metrics = dict.fromkeys(name for line in lines for name in line if name.startswith("dev_"))
    panels = [("mean_loss", "dev_loss"), *((name,) for name in metrics if name != "dev_loss")]
    rows, columns = math.ceil(len(panels) / _COLUMNS), min(len(panels), _COLUMNS)
    figure = Figure(figsize=(5 * columns, 3.8 * rows))
    figure.subplots_adjust(left=0.15 / columns, right=1 - 0.04 / columns, bottom=0.15 / rows, hspace=0.35)
    for index, names in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, index, xlabel="step", title=names[0].removeprefix("mean_"))
        for name in names:
            if points := [(line["step"], line[name]) for line in lines if line.get(name) is not None]:
                label, style = ("training", "C0-") if name == "mean_loss" else ("development", "C1o-")
                axes.plot(*zip(*points, strict=True), style, markersize=3, label=label)
        if len(axes.lines) > 1:
            axes.legend()
    with staged_path(workdir / CURVES) as staged:
        figure.savefig(staged, format="png")
