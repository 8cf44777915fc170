"""Writes the made-up cottage beside this file: `python make_building.py`.

Four rooms lie on a grid, with stairs to an attic. Every path has one quarter turn.
"""

import itertools
import json
import math
import random
from pathlib import Path

import networkx as nx

SCAN = "cottage"
METRES = 2.5
# North is up. Each viewpoint is named for its room and for what stands there.
PLAN = (
    ("bedroom_bed", "bedroom_mirror", "office_desk", "office_piano"),
    ("bedroom_dresser", "bedroom_lamp", "office_chair", "office_clock"),
    ("kitchen_fridge", "kitchen_table", "lounge_couch", "lounge_fireplace"),
    ("kitchen_stove", "kitchen_sink", "lounge_plant", "lounge_rug"),
)
UPSTAIRS = {"staircase_railing": (4, 0, 1.4), "attic_trunk": (5, 0, 2.8), "attic_window": (5, 1, 2.8)}
STAIRWAY = ("lounge_rug", *UPSTAIRS)
WALLS = (("bedroom_mirror", "office_desk"), ("kitchen_sink", "lounge_plant"))
# By the number of moves before the turn: none, or some.
TEMPLATES = (
    (
        "Turn {side}.",
        "Turn {side} and walk to the {goal}.",
        "Go {side} and stop in the {room}.",
        "Take a {side}. Wait by the {goal} in the {room}.",
    ),
    (
        "Walk forward and turn {side}.",
        "Walk to the {corner} and turn {side}. Stop at the {goal}.",
        "Go straight, then take a {side} at the {corner} and wait in the {room}.",
        "At the {corner}, turn {side}. Stop by the {goal} in the {room}.",
    ),
)
HELD_OUT = 40


def make_graph() -> nx.Graph:
    graph = nx.Graph()
    for row, names in enumerate(PLAN):
        for column, name in enumerate(names):
            graph.add_node(name, at=(column * METRES, (len(PLAN) - 1 - row) * METRES, 1.5))
    for name, (x, y, z) in UPSTAIRS.items():
        graph.add_node(name, at=(x * METRES, y * METRES, 1.5 + z))
    for line in (*PLAN, *zip(*PLAN, strict=True), STAIRWAY):
        nx.add_path(graph, line)
    graph.remove_edges_from(WALLS)
    return graph


def bearing(graph: nx.Graph, here: str, there: str) -> int:
    """Returns the direction in quarter turns, clockwise from north."""
    (x, y, _), (next_x, next_y, _) = graph.nodes[here]["at"], graph.nodes[there]["at"]
    return round(math.atan2(next_x - x, next_y - y) / (math.pi / 2)) % 4


def connectivity(graph: nx.Graph) -> list[dict]:
    return [
        {
            "image_id": name,
            "pose": [1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, z, 0, 0, 0, 1],
            "included": True,
            "unobstructed": [graph.has_edge(name, other) for other in graph],
        }
        for name, (x, y, z) in graph.nodes(data="at")
    ]


def captions(graph: nx.Graph) -> dict[str, list[str]]:
    seen = {name: ["the {} with the {}".format(*name.split("_"))] * 8 for name in graph}
    for name, sectors in seen.items():
        sectors[::2] = ["a white wall"] * 4
        for other in graph[name]:
            sectors[2 * bearing(graph, name, other)] = "a way to the {} and its {}".format(*other.split("_"))
    return seen


def walks(graph: nx.Graph) -> list[dict]:
    """Lists each path of two to four viewpoints, and starting direction, with exactly one quarter turn."""
    found = []
    for start, goal in itertools.permutations(graph, 2):
        for path, facing in itertools.product(nx.all_simple_paths(graph, start, goal, cutoff=3), range(4)):
            bearings = [facing, *(bearing(graph, *move) for move in itertools.pairwise(path))]
            turns = [(after - before) % 4 for before, after in itertools.pairwise(bearings)]
            if sorted(filter(None, turns)) in ([1], [3]):
                step = turns.index(max(turns))
                side = "right" if turns[step] == 1 else "left"
                found.append({"path": path, "facing": facing, "step": step, "side": side})
    return found


def route(walk: dict, rng: random.Random) -> dict:
    heading = (walk["facing"] * math.pi / 2 + rng.uniform(-0.25, 0.25)) % math.tau
    return {"scan": SCAN, "path": walk["path"], "heading": round(heading, 2)}


def words(walk: dict) -> dict[str, str]:
    room, goal = walk["path"][-1].split("_")
    corner = walk["path"][walk["step"]].split("_")[1]
    return {"side": walk["side"], "corner": corner, "room": room, "goal": goal}


def training_item(number: int, walk: dict, rng: random.Random) -> dict:
    instructions = [each.format(**words(walk)) for each in rng.sample(TEMPLATES[walk["step"] > 0], 2)]
    return {"path_id": number, **route(walk, rng), "instructions": instructions}


def labelled_item(number: int, walk: dict, rng: random.Random) -> dict:
    """Returns labelled instructions in the paper's format. Every second one names the wrong side."""
    template, said, wrong = rng.choice(TEMPLATES[walk["step"] > 0]), words(walk), number % 2
    if wrong:
        said["side"] = {"left": "right", "right": "left"}[said["side"]]
    labelled = said | {"side": f"{said['side']} ({1 - wrong})"}
    return {
        "instr_id": f"{number}_0",
        **route(walk, rng),
        "original_instr": template.format(**said),
        "labeled_instr": template.format(**labelled),
    }


def rows_to_check() -> list[dict]:
    north_then_east = ["kitchen_stove", "kitchen_fridge", "kitchen_table", "lounge_couch"]
    up_then_north = ["staircase_railing", "attic_trunk", "attic_window"]
    rows = [
        ("true", "Walk to the fridge and turn right. Stop at the couch.", north_then_east, 0),
        ("wrong-turn", "Walk to the fridge and turn left. Stop at the couch.", north_then_east, 0),
        ("marked", "Walk to the trunk and turn [unused0] right [unused1].", up_then_north, 1.57),
    ]
    return [
        {"id": name, "instruction": text, "scan": SCAN, "path": path, "heading": heading}
        for name, text, path, heading in rows
    ]


def write(file: Path, entries: list | dict) -> None:
    """Writes JSON with one entry to a line."""
    if isinstance(entries, dict):
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
        text = "{\n" + ",\n".join(lines) + "\n}"
    elif file.suffix == ".json":
        text = "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]"
    else:
        text = "\n".join(map(json.dumps, entries))
    file.parent.mkdir(exist_ok=True)
    file.write_text(text + "\n", encoding="utf-8")


def main(folder: Path) -> None:
    graph, rng = make_graph(), random.Random(0)
    numbered = list(enumerate(rng.sample(found := walks(graph), len(found))))
    labelled = [labelled_item(number, walk, rng) for number, walk in numbered[:HELD_OUT]]
    held_out = [item["path"] for item in (*labelled, *rows_to_check())]
    training = [training_item(n, walk, rng) for n, walk in numbered if walk["path"] not in held_out]
    write(folder / "connectivity" / f"{SCAN}_connectivity.json", connectivity(graph))
    write(folder / "captions" / f"{SCAN}.json", captions(graph))
    write(folder / "train.json", training)
    write(folder / "dev.json", {item["instr_id"]: item for item in labelled})
    write(folder / "check.jsonl", rows_to_check())


if __name__ == "__main__":
    main(Path(__file__).parent)
