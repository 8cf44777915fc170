"""Reads named objects as regions, in the layout of NavGPT's `objects_list`, with each viewpoint's room.

`<scan>.json` maps each viewpoint to a list of sectors. A sector maps each object's name to its absolute
`heading` in degrees and its `distance` in metres.
"""

import functools
import re
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt
from scipy.sparse.csgraph import connected_components

from hallu_jax.errors import RowError
from hallu_jax.navigation.scene.captions import TextObservations
from hallu_jax.navigation.scene.files import read_json
from hallu_jax.navigation.scene.observations import Panorama

# If the folder also holds these two, they give each viewpoint's room, as a line of the second.
ROOMS, ROOM_NAMES = "house_pano_info.json", "region_label.txt"
_AROUND = (0.0, 90.0, 180.0, 270.0)  # The room is a region in each of these directions.
_NUMBER = re.compile(r"_\d+$")  # It tells apart a sector's objects of one name.
_SECTOR_OF_OBJECTS = re.compile(rb'":\s*\[\s*\{')
_HEAD_BYTES = 1 << 16  # Enough to pass over viewpoints that have no sectors.


class _Place(BaseModel):
    heading: FiniteFloat
    distance: FiniteFloat = Field(ge=0)


def holds_objects(file: Path) -> bool:
    with file.open("rb") as opened:
        return bool(_SECTOR_OF_OBJECTS.search(opened.read(_HEAD_BYTES)))


class Objects(TextObservations):
    """Gives each object the vector of its name, and a box whose size falls with its distance."""

    kind = "objects"
    layout = dict[str, list[dict[str, _Place]]]

    def has(self, scan: str, viewpoint: str) -> bool:
        return viewpoint in self.stored(scan)

    def content(self, scan: str, viewpoint: str) -> list[tuple[str, float, float]]:
        """Returns each region's name, heading and distance. An unknown room's name is empty."""
        if (key := (scan, viewpoint)) not in self._regions:
            room, sectors = self._rooms.get(scan, {}).get(viewpoint, ""), self.stored(scan)[viewpoint]
            self._regions[key] = [*((room, heading, 0.0) for heading in _AROUND), *_distinct_objects(sectors)]
        return self._regions[key]

    @functools.cached_property
    def _regions(self) -> dict[tuple[str, str], list[tuple[str, float, float]]]:
        """Holds each viewpoint's regions once they are merged, since embedding and reading both need them."""
        return {}

    def _texts(self, scan: str, viewpoint: str) -> list[str]:
        return [name for name, _, _ in self.content(scan, viewpoint)]

    def _read(self, scan: str, viewpoint: str) -> Panorama:
        headings, distances = np.array([place for _, *place in self.content(scan, viewpoint)]).T
        side = 1 / (1 + distances)
        low, high = (1 - side) / 2, (1 + side) / 2
        boxes = np.column_stack([low, low, high, high, side**2])
        return Panorama(self._features(scan, viewpoint), np.radians(headings), np.zeros_like(side), boxes)

    @functools.cached_property
    def _rooms(self) -> dict[str, dict[str, str]]:
        if not (file := self.path / ROOMS).exists():
            return {}
        layout, names_file = dict[str, dict[str, NonNegativeInt]], self.path / ROOM_NAMES
        lines = read_json(file, layout, "does not map buildings and viewpoints to the numbers of rooms")
        try:
            # A line is names parted by slashes, perhaps after a letter and a comma. "-" is for no label.
            labels = [line.split(",", 1) for line in names_file.read_text("utf-8-sig").splitlines()]
            names = ["" if label[0] == "-" else label[-1].replace("/", "\n") for label in labels]
            return {scan: {each: names[n] for each, n in rooms.items()} for scan, rooms in lines.items()}
        except (OSError, UnicodeError, IndexError) as error:
            raise RowError(f"{names_file} must have a line for each room of {ROOMS} ({error})") from error


def _distinct_objects(sectors: list[dict[str, _Place]]) -> list[tuple[str, float, float]]:
    """Returns each object's name, mean heading and distance, the nearest first.

    Every sector that an object reaches into lists it, at one distance but with a heading of its own.
    """
    listed = [(n, name, at) for n, sector in enumerate(sectors) for name, at in sector.items()]
    if not listed:
        return []
    keys = [(_NUMBER.sub("", name).strip(), at.distance) for _, name, at in listed]
    numbers, headings = np.array([(n, at.heading) for n, _, at in listed]).T
    neighbours = (numbers[:, None] + 1) % len(sectors) == numbers
    count, owners = connected_components(neighbours & [[a == b for b in keys] for a in keys], directed=False)
    objects = []
    for places in (np.flatnonzero(owners == each) for each in range(count)):
        name, distance = keys[places[0]]
        mean = np.angle(np.exp(1j * np.radians(headings[places])).sum(), deg=True)
        objects.append((name, round(float(mean), 2), distance))  # Rounded, to be the same on any machine.
    return sorted(objects, key=lambda each: each[2])
