"""Draws the made-up cottage's panoramas, and writes pairs that teach its landmarks.

    python make_panoramas.py FOLDER [--swap couch piano]

Each viewpoint is a square cell in its room's colour, with a doorway to each neighbour and its landmark in
the north-east corner. Four copies of the cottage have the landmarks elsewhere, so that only the pictures
can tell a model what stands on a path.
"""

import argparse
import colorsys
import csv
import functools
import json
import math
import random
from pathlib import Path

import make_building as building
import networkx as nx
import numpy as np
from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT = 1024, 512
# Equirectangular: north is at the centre, and east to the right.
HEADINGS = ((np.arange(WIDTH) + 0.5) / WIDTH - 0.5) * math.tau
ELEVATIONS = (0.5 - (np.arange(HEIGHT)[:, None] + 0.5) / HEIGHT) * math.pi
COPIES = 4
PAIRS_PER_WALK = 4
WALLS = {
    "bedroom": (226, 220, 230),
    "office": (216, 224, 230),
    "kitchen": (232, 230, 216),
    "lounge": (230, 220, 214),
    "staircase": (222, 222, 222),
    "attic": (218, 226, 216),
}
FLOOR, CEILING, DOORWAY = (170, 160, 150), (245, 245, 245), (140, 140, 145)
# In metres from the camera.
HALF_CELL, EYE_HEIGHT, HEADROOM, HALF_DOOR, DOOR_TOP = building.METRES / 2, 1.5, 1.0, 0.35, 0.5
BOARD_DISTANCE, HALF_BOARD, BOARD_PIXELS = 0.8, 0.55, 256


def board(landmark: str, landmarks: list[str]) -> np.ndarray:
    """Draws a landmark: a board with its name, in a colour of its own."""
    number = landmarks.index(landmark)
    saturation, brightness = ((1, 1), (1, 0.5), (0.45, 0.8))[number % 3]
    colour = colorsys.hsv_to_rgb(number / len(landmarks), saturation, brightness)
    image = Image.new("RGB", (BOARD_PIXELS,) * 2, tuple(round(255 * part) for part in colour))
    centre, font = (BOARD_PIXELS / 2,) * 2, ImageFont.load_default(BOARD_PIXELS / 5)
    ImageDraw.Draw(image).text(centre, landmark, "white" if brightness < 0.6 else "black", font, "mm")
    return np.asarray(image)


def on_plane(heading: np.ndarray | float, distance: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each pixel's ray meets an upright plane: right of its middle, and above the eye."""
    across, up = np.tan(HEADINGS - heading), np.tan(ELEVATIONS) / np.cos(HEADINGS - heading)
    return np.broadcast_to(distance * across, up.shape), distance * up


@functools.cache
def surfaces() -> np.ndarray:
    """Returns what each pixel shows: 0 to 3 a wall, clockwise from north, 4 to 7 its door, ceiling, floor."""
    walls = np.round(HEADINGS / (math.pi / 2)).astype(int)
    across, up = on_plane(walls * math.pi / 2, HALF_CELL)
    door = (abs(across) < HALF_DOOR) & (up < DOOR_TOP)
    return np.select([up > HEADROOM, up < -EYE_HEIGHT], [8, 9], walls % 4 + 4 * door).astype(np.uint8)


@functools.cache
def board_pixels() -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """Returns the pixels of a panorama that show the board, and the board's own pixel for each."""
    across, up = on_plane(math.pi / 4, BOARD_DISTANCE)
    shown = np.nonzero((np.cos(HEADINGS - math.pi / 4) > 0) & (np.maximum(abs(across), abs(up)) < HALF_BOARD))
    return shown, tuple(
        ((side[shown] / HALF_BOARD + 1) / 2 * BOARD_PIXELS).astype(int) for side in (-up, across)
    )


def panorama(room: str, doorways: list[int], landmark: np.ndarray) -> Image.Image:
    """Draws one panorama. `doorways` are in quarter turns from north."""
    walls = [np.subtract(WALLS[room], 10 * (side % 2)) for side in range(4)]  # Shaded, so that corners show.
    doors = [DOORWAY if side in doorways else wall for side, wall in enumerate(walls)]
    pixels = np.array([*walls, *doors, CEILING, FLOOR], np.uint8).take(surfaces(), axis=0)
    shown, on_board = board_pixels()
    pixels[shown] = landmark[on_board]
    return Image.fromarray(pixels)


def write_building(folder: Path, scan: str, graph: nx.Graph, standing: dict[str, str]) -> None:
    (folder / "panoramas" / scan).mkdir(parents=True, exist_ok=True)
    for name in graph:
        doorways = [building.bearing(graph, name, other) for other in graph[name]]
        picture = panorama(name.split("_")[0], doorways, board(standing[name], sorted(standing.values())))
        picture.save(folder / "panoramas" / scan / f"{name}.jpg", quality=90)
    with (folder / f"{scan}_viewpoints.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(name, *at, " ".join(graph[name])) for name, at in graph.nodes(data="at")]
        csv.writer(file).writerows([("viewpoint", "x", "y", "z", "links"), *rows])


def pair(scan: str, walk: dict, standing: dict[str, str], rng: random.Random) -> dict:
    """Makes a training pair. The hallucinated one names the other side, or a landmark not on the path."""
    path, template = walk["path"], rng.choice(building.TEMPLATES[walk["step"] > 0][1::2])
    said = building.words(walk) | {"corner": standing[path[walk["step"]]], "goal": standing[path[-1]]}
    slot = rng.choice([slot for slot in ("side", "corner", "goal", "goal") if f"{{{slot}}}" in template])
    elsewhere = [landmark for name, landmark in standing.items() if name not in path]
    wrong = {"left": "right", "right": "left"}[said[slot]] if slot == "side" else rng.choice(elsewhere)
    positive, negative = (
        template.format(**said | {slot: f"[unused0] {word} [unused1]"}) for word in (said[slot], wrong)
    )
    return building.route(walk, rng) | {"scan": scan, "positive": positive, "negative": negative}


def main(folder: Path, swap: list[str] | None = None) -> None:
    graph, rng = building.make_graph(), random.Random(0)
    landmarks = [name.split("_")[1] for name in graph]
    held_out = [row["path"] for row in building.rows_to_check()]
    walks = [walk for walk in building.walks(graph) if walk["path"] not in held_out]
    pairs = []
    for copy in range(COPIES + 1):
        scan = f"{building.SCAN}{copy or ''}"
        standing = dict(zip(graph, rng.sample(landmarks, len(landmarks)) if copy else landmarks, strict=True))
        if swap and not copy:
            moved = dict(zip(swap, reversed(swap), strict=True))
            standing = {name: moved.get(landmark, landmark) for name, landmark in standing.items()}
        write_building(folder, scan, graph, standing)
        pairs += [pair(scan, walk, standing, rng) for walk in walks for _ in range(PAIRS_PER_WALK)]
    (folder / "pairs.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in pairs), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument(
        "--swap",
        nargs=2,
        metavar="LANDMARK",
        choices=[name.split("_")[1] for name in building.make_graph()],
        help="two landmarks of the cottage that change places",
    )
    main(**vars(parser.parse_args()))
