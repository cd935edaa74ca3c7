"""The shape of the package: what it imports, and in which direction."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from learners import each

import metric_learn

ROOT = Path(metric_learn.__file__).parent
FEATURES = {
    "_cluster",
    "_infonce",
    "_neighborhood",
    "_open_set",
    "_records",
    "_rfm",
    "_triplets",
    "_scml",
}
#: A module may import from its own layer or a lower one. The rest are on top.
LAYERS = [
    {"exceptions", "_typing", "_numerics"},
    {"_solvers"},
    {"_data"},
    {"_search"},
    {"_util"},
    {"_fitting"},
    FEATURES,
    {"_pickles"},
    {"base_metric", "_classifiers", "_mixins"},
]


def layer(name):
    return next((i for i, names in enumerate(LAYERS) if name in names), len(LAYERS))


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
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        used = {name[1] for name in imports(path) if name[0] == "metric_learn"}
        assert all(layer(name) <= layer(own) for name in used), path
        assert own not in FEATURES or used & FEATURES <= {own}, path


def test_no_folder_of_the_package_has_over_twenty_files():
    folders = [path.parent for path in ROOT.glob("*/__init__.py")]
    assert max(len(list(folder.glob("*.py"))) for folder in folders) <= 20


@pytest.mark.slow
def test_extras_and_tools_load_only_on_use():
    script = "import sys, metric_learn; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dask", "matplotlib", "tqdm", "metric_learn.metrics"} & set(loaded)
    assert metric_learn.__getattr__("metrics") is importlib.import_module(
        "metric_learn.metrics"
    )
    with pytest.raises(AttributeError, match="nothing"):
        _ = metric_learn.nothing


@each()
def test_a_fit_stands_in_its_own_class_above_few_bases(cls):
    assert "fit" in vars(cls)
    assert hasattr(cls, "partial_fit") == ("partial_fit" in vars(cls))
    assert sum(c.__module__.startswith("metric_learn") for c in cls.__mro__) <= 8


def test_few_lines_probe_self():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.rglob("*.py"))
    assert len(re.findall(r"(?:hasattr|getattr|vars)\(self[,)]", source)) <= 10


def public_callables():
    for name in ("", "base_metric", "constraints", *metric_learn._TOOLS):
        module = importlib.import_module(f"metric_learn.{name}".rstrip("."))
        for member in filter(callable, map(vars(module).get, module.__all__)):
            for name, func in inspect.getmembers(member, inspect.isroutine):
                if name[0] != "_" or name == "__init__":
                    yield func
            if not inspect.isclass(member):
                yield member


def test_public_annotations_resolve_and_are_not_any():
    ours = [
        func
        for func in public_callables()
        if str(getattr(func, "__module__", "")).startswith("metric_learn")
    ]
    assert len(ours) > 400
    for func in ours:
        hints = typing.get_type_hints(func)
        assert "return" in hints
        # Options that go on to matplotlib can be anything.
        assert {n for n, hint in hints.items() if hint is typing.Any} <= {"kwargs"}, (
            func
        )


@pytest.mark.slow
def test_mypy_finds_a_misspelt_attribute_and_a_wrong_choice(tmp_path):
    program = """
from metric_learn import ITML, NCA
from metric_learn.preprocessing import TupleTransformer
NCA().max_iter
NCA().max_itre
ITML().fit([], []).bound_
TupleTransformer(NCA()).transfomer
NCA(solver="adam")
"""
    (tmp_path / "program.py").write_text(program)
    # The types of other libraries take most of the time, and do not matter here.
    options = ["--no-site-packages", "--follow-imports=silent"]
    command = [sys.executable, "-m", "mypy", *options, tmp_path / "program.py"]
    found = subprocess.run(command, cwd=ROOT.parent, capture_output=True, text=True)
    assert re.findall(r"program.py:(\d+): error", found.stdout) == list("5678")


def test_every_floor_is_pinned_for_the_oldest_environment():
    def versions(path, pattern):
        found = re.findall(pattern, (ROOT.parent / path).read_text())
        return {name: re.sub(r"(\.0)+$", "", version) for name, version in found}

    floors = versions("pyproject.toml", r'"([\w-]+)(?:\[.*\])?>=([\d.]+)"')
    del floors["setuptools"]
    assert floors == versions("test/floors.txt", r"([\w-]+)==([\d.]+)")
