"""Imports run one way: between packages, and between the modules of the whole library."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import hmmc

ROOT = Path(hmmc.__file__).parent


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def imports():
    """For each module but the top one, the library's modules that it imports, lazily or not."""
    paths = {name_of(path): path for path in ROOT.rglob("*.py") if path != ROOT / "__init__.py"}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom | ast.Import):
                origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for full in (origin + alias.name for alias in node.names):
                    places = (own.removeprefix("hmmc.") for own in (full, origin[:-1]))
                    if full.startswith("hmmc."):
                        graph[name].add(next((own for own in places if own in paths), None))
    return {name: found - {None} for name, found in graph.items()}


@pytest.mark.parametrize("depth", [1, 9], ids=["packages", "modules"])
def test_there_is_no_circle(depth):
    def unit(name):
        return ".".join(name.split(".")[:depth])

    graph = {}
    for name, found in imports().items():
        graph.setdefault(unit(name), set()).update(set(map(unit, found)) - {unit(name)})
    order = list(TopologicalSorter(graph).static_order())  # Raises CycleError, with the circle.
    first = {name.partition(".")[0]: place for place, name in reversed(list(enumerate(order)))}
    assert (
        depth > 1 or first["transitions"] < first["inference"] < first["models"] < first["fitting"]
    )
