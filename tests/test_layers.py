"""Imports point down the layers and make no circle. `lint-imports` sees neither strings nor circles."""

import ast
import graphlib
import importlib.util
import pkgutil
import re
import tomllib
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]
(CONTRACT,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
DEPTHS = {name: depth for depth, layer in enumerate(CONTRACT["layers"]) for name in layer.split(" | ")}


def import_strings():
    """Yields each "hallu_jax.module:name" in the package's code, with the module that holds it."""
    for path in sorted((ROOT / "hallu_jax").rglob("*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and re.fullmatch(r"hallu_jax\.[\w.]+:\w+", str(node.value)):
                yield module, node.value


@pytest.fixture(scope="module")
def strings():
    found = list(import_strings())
    assert ("hallu_jax.models.base", "hallu_jax.models.text:TextModel") in found
    return found


def points_down(importer, imported):
    ours, theirs = (re.split("[.:]", name)[1] for name in (importer, imported))
    return ours == theirs or DEPTHS[ours] < DEPTHS[theirs]


def test_every_import_string_points_down(strings):
    assert [pair for pair in strings if not points_down(*pair)] == []


def test_every_import_string_resolves(strings):
    for _, name in strings:
        try:
            pkgutil.resolve_name(name)
        except ModuleNotFoundError as error:  # It may need an extra.
            assert not error.name.startswith("hallu_jax"), name
            assert importlib.util.find_spec(name.partition(":")[0]), name


def test_no_modules_import_each_other():
    graph = grimp.build_graph("hallu_jax", cache_dir=None)
    # The package itself is imported before any of its modules, so naming it adds nothing.
    imports = {name: graph.find_modules_directly_imported_by(name) - {"hallu_jax"} for name in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # It raises `CycleError`, which names the circle.
