"""The shape of the package: what it imports, and in which direction."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import metric_learn

ROOT = Path(metric_learn.__file__).parent
#: A module may import from its own layer or a lower one. The rest are on top.
LAYERS = {
    "exceptions": 0,
    "_numerics": 0,
    "_solvers": 1,
    "_util": 2,
    "base_metric": 3,
    "constraints": 3,
    "_families": 4,
}


def imports(path):
    """Yield the full dotted name of everything that a source file imports."""
    package = path.relative_to(ROOT.parent).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


def test_only_public_scikit_learn_names_are_imported():
    names = [
        n for path in ROOT.rglob("*.py") for n in imports(path) if n[0] == "sklearn"
    ]
    assert names
    assert not [name for name in names if any(part[0] == "_" for part in name)]


def test_imports_point_down():
    for path in ROOT.rglob("*.py"):
        own = LAYERS.get(path.relative_to(ROOT).parts[0].removesuffix(".py"), 5)
        for name in imports(path):
            assert name[0] != "metric_learn" or LAYERS.get(name[1], 5) <= own, (
                path,
                name,
            )


def test_extras_and_tools_load_only_on_use():
    script = "import sys, metric_learn; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dask", "matplotlib", "tqdm", "metric_learn.metrics"} & set(loaded)
    assert metric_learn.__getattr__("metrics") is importlib.import_module(
        "metric_learn.metrics"
    )
    with pytest.raises(AttributeError, match="nothing"):
        _ = metric_learn.nothing
