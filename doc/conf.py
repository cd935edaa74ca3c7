from functools import partial
from importlib import import_module

from docutils.nodes import SkipNode
from latex2mathml.converter import convert

import metric_learn

project = "metric-learn"
author = "The metric_learn developers"
copyright = f"2026, {author}"
release = metric_learn.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.doctest",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "results"]
default_role = "literal"

autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "pydata_sphinx_theme"
html_title = f"{project} {release}"
html_math_renderer = "mathml"
html_static_path = ["_static"]
html_css_files = ["math.css"]
html_show_sourcelink = False
html_sidebars = {"index": [], "benchmarks": []}

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    # Only plot_*.py are run; the others need a download.
    "ignore_pattern": r"demo\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "abort_on_example_error": True,
    "write_computation_times": False,
}


def methods_of(name):
    """List the methods that an estimator really offers, less scikit-learn's own."""
    module, _, name = name.rpartition(".")
    cls = getattr(import_module(module), name)
    owner = cls() if name in metric_learn.__all__ and name != "Constraints" else cls
    return [
        member
        for member in dir(cls)
        if member[0] != "_"
        and callable(getattr(owner, member, None))
        and not member.endswith(("_request", "_routing", "_params"))
    ]


autosummary_context = {"methods_of": methods_of}
suppress_warnings = ["config.cache"]


def render_math(display, translator, node):
    translator.body.append(convert(node.astext(), display=display))
    raise SkipNode


def unlink_inherited(app, env, node, text):
    """Keep as text the links of inherited docstrings to scikit-learn's manual."""
    return text if "docstring of sklearn." in (node.source or "") else None


def setup(app):
    app.connect("missing-reference", unlink_inherited)
    # MathML needs no script, so the formulas show without a network too.
    inline, block = (partial(render_math, display) for display in ("inline", "block"))
    app.add_html_math_renderer("mathml", (inline, None), (block, None))
