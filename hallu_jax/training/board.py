"""Scalars for TensorBoard."""

import time
from collections.abc import Mapping
from pathlib import Path


class Board:
    """Writes as it is called: `SummaryWriter`'s thread dies on a full disk, and its queue then blocks."""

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
