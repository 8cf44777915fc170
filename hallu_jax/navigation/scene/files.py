"""Reads a building's graph from a connectivity file or from a table of viewpoints."""

import math
import re
from pathlib import Path
from typing import Annotated, Any

import networkx as nx
import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from hallu_jax.errors import HalluError, RowError
from hallu_jax.io.output import as_text
from hallu_jax.io.record import Record, spelled_value, typed_number
from hallu_jax.io.rows import read_records

COLUMNS = (("viewpoint",), ("x",), ("y",), ("links",))


class _Node(BaseModel):
    """A viewpoint of a connectivity file."""

    image_id: str
    pose: Annotated[list[FiniteFloat], Field(min_length=16, max_length=16)]
    included: bool
    unobstructed: list[bool]


def first_problem(error: ValidationError) -> str:
    """Returns pydantic's report, cut to one line."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]


def read_json(file: Path, layout: Any, complaint: str) -> Any:
    """Returns the file's content as the type `layout`. A bad file spoils only the rows of its building."""
    try:
        return TypeAdapter(layout).validate_json(file.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        raise RowError(f"{file} {complaint} ({first_problem(error)})") from error
    except (OSError, UnicodeError) as error:
        raise RowError(f"cannot read {file}: {error}") from error


def read_connectivity(file: Path) -> nx.Graph:
    nodes = read_json(file, list[_Node], "is not a connectivity graph")
    if any(len(node.unobstructed) != len(nodes) for node in nodes):
        raise RowError(f"{file} is not a connectivity graph (`unobstructed` needs one flag per node)")
    positions = np.array([node.pose[3:12:4] for node in nodes])
    graph = nx.Graph()
    for node, position in zip(nodes, positions, strict=True):
        if node.included:
            graph.add_node(node.image_id, position=position, rotation=np.reshape(node.pose, (4, 4))[:3, :3])
    for node, position in zip(nodes, positions, strict=True):
        for other in np.flatnonzero(node.unobstructed):
            if node.included and nodes[other].included and nodes[other] is not node:
                length = float(np.linalg.norm(position - positions[other]))
                graph.add_edge(node.image_id, nodes[other].image_id, weight=length)
    return graph


def read_viewpoint_table(file: Path) -> nx.Graph:
    """Reads a graph from a table of viewpoints. A link goes both ways, whichever of its ends lists it."""
    try:
        records = list(read_records(file, columns=COLUMNS))
    except HalluError as error:
        raise RowError(str(error)) from error
    if not records:
        raise RowError(f"{file} lists no viewpoints")
    graph = nx.Graph()
    for add in (_add_viewpoint, _add_links):
        for record in records:
            try:
                add(graph, record)
            except ValueError as error:
                raise RowError(f"{file}, row {record.row}: {error} (rows count from 0)") from error
    return graph


def _add_viewpoint(graph: nx.Graph, record: Record) -> None:
    if record.error:
        raise ValueError(record.error)
    if not (name := _name(record.get("viewpoint"))):
        raise ValueError("it has no viewpoint")
    if name in graph:
        raise ValueError(f"the viewpoint {name!r} is listed twice")
    height = _metres(record, "z") if record.name_of("z") else 0.0
    graph.add_node(name, position=np.array([_metres(record, "x"), _metres(record, "y"), height]))


def _add_links(graph: nx.Graph, record: Record) -> None:
    here, links = _name(record.get("viewpoint")), spelled_value(record.get("links"))
    if not isinstance(links, list | tuple):
        parts = [part.strip() for part in re.split(r"[,;|\n]", _name(links))]
        links = [name for part in parts for name in ([part] if part in graph else part.split())]
    for there in map(_name, links):
        # pandas writes a column of whole numbers as 2.0 when one cell is empty.
        there = there if there in graph or there.removesuffix(".0") not in graph else there.removesuffix(".0")
        if there not in graph:
            raise ValueError(f"{here!r} links to {there!r}, which is not in the table")
        length = float(np.linalg.norm(graph.nodes[here]["position"] - graph.nodes[there]["position"]))
        if not length:
            raise ValueError(f"{here!r} links to {there!r}, which is at the same position")
        graph.add_edge(here, there, weight=length)


def _name(value: Any) -> str:
    return as_text(value).strip()


def _metres(record: Record, axis: str) -> float:
    text = as_text(record.get(axis)).strip()
    if not math.isfinite(value := typed_number(text)):
        raise ValueError(f"{axis} must be a number of metres, not {text[:40]!r}")
    return value
