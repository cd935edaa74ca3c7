"""Docstrings are literal, so this holds their shared entries to one wording."""

import ast
import inspect
import re
from collections import defaultdict

import pytest
from learners import LEARNERS

#: Entries whose meaning is particular to the learners named, for all their twins.
OWN_WORDING = {
    "batch_size": {"InfoNCE", "SCML"},
    "components_": {
        "GBLMNN",
        "HDSL",
        "InfoNCE",
        "LMkNN",
        "MultiMetricLMNN",
        "SchultzJoachims",
    },
    "classes_": {"MultiMetricLMNN", "RFMClassifier"},
    "loss_curve_": {"RFMClassifier", "RFMRegressor"},
    "pairs": {"InfoNCE"},
    "random_state": {"LMNN", "MLKR", "NCA"},
    "solver": {"LMNN", "MLKR", "NCA"},
    "n_constraints": {"ITML"},
    "n_triplets": {"HDSL"},
    "unlabeled": {
        "GBLMNN",
        "LFDA",
        "LMNN",
        "LMkNN",
        "MultiMetricLMNN",
        "NCA",
        "RFMClassifier",
    },
    "y": {"Covariance", "InfoNCE", "LMkNN", "MLKR", "RFMRegressor"},
}
#: Entries that each algorithm words for itself. A learner and its twin still agree.
PARTICULAR = {
    *("C", "basis", "gamma", "init", "k", "max_iter", "n_basis", "n_neighbors"),
    *("regularization", "tol", "validation_fraction", "weights_", "bilinear_matrix_"),
}
TWINS_DIFFER = {
    ("MMC", "tol"),
    ("RCA", "n_components"),
    ("SCML", "basis"),
    ("SCML", "n_basis"),
    ("SCML", "tol"),
}
ENTRY = re.compile(r"^(\w+) : (.*(?:\n    .*)*)", re.MULTILINE)


def section(doc, title):
    """Return the entries of a section, each on one line."""
    found = re.search(rf"^{title}\n-+\n(.*?)(?:\n\n\w+\n-+\n|\Z)", doc, re.M | re.S)
    entries = ENTRY.findall(found[1] if found else "")
    return {name: " ".join(text.split()) for name, text in entries}


def fit_methods(cls):
    return [getattr(cls, name) for name in ("fit", "partial_fit") if hasattr(cls, name)]


def test_shared_entries_have_one_wording():
    wordings = defaultdict(lambda: defaultdict(list))
    for cls in LEARNERS:
        algorithm = cls.__name__.removesuffix("_Supervised")
        for owner in (cls, *fit_methods(cls)):
            doc = inspect.getdoc(owner)
            entries = section(doc, "Parameters") | section(doc, "Attributes")
            for name, text in entries.items():
                own = name in PARTICULAR or algorithm in OWN_WORDING.get(name, ())
                # What a method's `y` or `weights` means depends on its first argument.
                kind = None if owner is cls else next(iter(entries))
                if (algorithm, name) not in TWINS_DIFFER:
                    wordings[name, kind, own and algorithm][text].append(cls.__name__)
    assert len(wordings["preprocessor", None, False]) == 1
    assert not {key: dict(found) for key, found in wordings.items() if len(found) > 1}


@pytest.mark.parametrize("cls", LEARNERS)
def test_every_argument_is_documented_in_order_with_its_default(cls):
    for owner in (cls, *fit_methods(cls)):
        documented = section(inspect.getdoc(owner), "Parameters")
        parameters = dict(inspect.signature(owner).parameters)
        parameters.pop("self", None)
        assert list(documented) == list(parameters)
    for name, text in section(inspect.getdoc(cls), "Parameters").items():
        default = re.search(r"default=(\S+)", text)[1]
        assert (
            ast.literal_eval(default) == inspect.signature(cls).parameters[name].default
        )
