"""Our learners beside their peers, at their defaults, each fit in its own process."""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import gmean
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsRegressor

from metric_learn import Constraints
from metric_learn.constraints import wrap_pairs
from metric_learn.neighbors import MetricKNeighborsClassifier

from .data import STANDARD_SETS, knn_error, standard
from .objectives import OBJECTIVES
from .results import RESULTS, write_table

COMMAND = "make bench"
WITHOUT_A_MAP = ["HDSL_Supervised", "GBLMNN", "MultiMetricLMNN"]
OLD, RELEASE, RELEASE_COMMIT = "0.7.0", "1.0.0", "40b304f"
WIDE_SETS = ["banking77_minilm", "usps"]
CONTESTS = [
    ("NCA", "scikit-learn", STANDARD_SETS),
    ("NCA", RELEASE, [*WIDE_SETS, "letter"]),
    ("LMNN", "mlpack", STANDARD_SETS),
    ("LMNN", OLD, STANDARD_SETS[:3]),  # it takes minutes on the others
    ("LMNN", RELEASE, WIDE_SETS),
    ("ITML_Supervised", OLD, STANDARD_SETS),
    ("MMC_Supervised", OLD, STANDARD_SETS),
    ("SCML_Supervised", OLD, STANDARD_SETS),
    ("SCML_Supervised", RELEASE, ["wide"]),
    ("MLKR", OLD, ["kin8nm"]),
    ("MLKR", RELEASE, ["friedman"]),
    ("LSML_Supervised", OLD, STANDARD_SETS),
    ("LSML_Supervised", RELEASE, ["wide"]),
    *((name, RELEASE, ["wide"]) for name in WITHOUT_A_MAP),
    ("SDML_Supervised", OLD, STANDARD_SETS),
    ("LFDA", OLD, STANDARD_SETS),
    ("RCA", OLD, STANDARD_SETS),
    ("RCA_Supervised", OLD, STANDARD_SETS),
    ("Covariance", OLD, STANDARD_SETS),
    ("Constraints", OLD, STANDARD_SETS),
]


def export_release(folder):
    """Put the package as it was released in `folder`."""
    tar = subprocess.check_output(["git", "archive", RELEASE_COMMIT, "metric_learn"])
    subprocess.run(["tar", "-x", "-C", folder], input=tar, check=True)


def old_python(folder):
    """Return an interpreter that has metric-learn 0.7.0, creating it if need be."""
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        packages = ["metric-learn==0.7.0", "scikit-learn==1.5.2"]
        subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    return python


def training_arrays(name):
    X, _, y, _ = standard(name)
    if name not in STANDARD_SETS:
        return {
            "X": X,
            "y": y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1],
        }
    n = 20 * len(set(y)) ** 2
    drawn = Constraints(y).positive_negative_pairs(n, random_state=0)
    pairs, signs = wrap_pairs(X, drawn)
    return {"X": X, "y": y, "pairs": pairs, "signs": signs}


def error_on(name, L):
    train, test, y_train, y_test = standard(name)
    if not isinstance(L, np.ndarray):  # a whole model
        if not hasattr(L, "predict"):
            L = MetricKNeighborsClassifier(FrozenEstimator(L)).fit(train, y_train)
        return 100 * (1 - L.score(test, y_test))
    train, test = train @ L.T, test @ L.T
    if y_train.dtype.kind == "f":
        return 100 * (
            1 - KNeighborsRegressor(5).fit(train, y_train).score(test, y_test)
        )
    return knn_error(train, test, y_train, y_test)


@cache
def run(python, library, learner, name, limit):
    """Return the measurements of one fit, or why there are none."""
    arrays = training_arrays(name)
    with tempfile.TemporaryDirectory() as folder:
        data, result = Path(folder, "data.npz"), Path(folder, "result.npz")
        np.savez(data, **arrays)
        script = Path(__file__).with_name("fit_one.py")
        command = [python, script, library, learner, data, result]
        # MMC is fitted twice: see fit_one.py.
        allowed = limit * (2 if learner == "MMC_Supervised" else 1)
        if library == RELEASE:
            export_release(folder)
        options = {"env": os.environ | {"PYTHONPATH": folder}, "capture_output": True}
        try:
            subprocess.run(command, timeout=allowed, check=True, **options)
        except subprocess.TimeoutExpired:
            return f"over {limit} s"
        except subprocess.CalledProcessError:
            return "fails"
        found = dict(np.load(result))
    if learner in WITHOUT_A_MAP:
        found["L"] = pickle.loads(found["model"].tobytes())
    elif np.iscomplexobj(found["L"]) or not np.isfinite(found["L"]).all():
        return "not finite"
    objective = OBJECTIVES.get(learner) if name in [*STANDARD_SETS, "kin8nm"] else None
    return {
        "seconds": float(found["seconds"]),
        "mb": float(found["mb"]),
        "objective": objective(found["last"], **arrays) if objective else None,
        "error": None if learner == "Constraints" else error_on(name, found["L"]),
    }


def cells(result, ours):
    """Describe a fit, and for a peer's how many times as long as ours it takes."""
    if isinstance(result, str):
        return [result, "", "", "", ""]
    return [
        f"{result['seconds']:.3g}",
        "" if result is ours else f"{result['seconds'] / ours['seconds']:.1f}×",
        f"{result['mb']:.0f}",
        "" if result["objective"] is None else f"{result['objective']:.5g}",
        "" if result["error"] is None else f"{result['error']:.2f}",
    ]


def summarise(finished):
    """Return the ratio on each set, and the cells that sum up (ours, peer's) fits."""
    ratios = [peer["seconds"] / ours["seconds"] for ours, peer in finished]
    errors = [[fit["error"] for fit in fits] for fits in zip(*finished, strict=True)]
    means = "" if None in errors[0] else "{:.2f} / {:.2f}".format(*np.mean(errors, 1))
    return ratios, [len(ratios), f"{gmean(ratios):.1f}×", f"{min(ratios):.1f}×", means]


def chart(ratios):
    figure, ax = plt.subplots(figsize=(8, 6), layout="constrained")
    for row, values in enumerate(ratios.values()):
        ax.barh(row, gmean(values) - 1, left=1, color="C0", alpha=0.6)
        ax.plot(values, [row] * len(values), "k.")
    labels = [f"{name} vs {peer}" for name, peer in ratios]
    ax.set_yticks(range(len(ratios)), labels)
    ax.set(xscale="log", xlabel="times faster (bar: geometric mean, dots: data sets)")
    ax.axvline(1, color="k", linewidth=0.8)
    ax.invert_yaxis()
    figure.savefig(RESULTS / "speed.png", dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=80, help="seconds for a fit")
    parser.add_argument("--old-env", type=Path, default=Path(".venv-old"))
    parser.add_argument("learners", nargs="*", help="print these, and save nothing")
    args = parser.parse_args()
    old = old_python(args.old_env.absolute())

    fits, summary, ratios = {}, [], {}
    for learner, library, names in CONTESTS:
        if args.learners and learner not in args.learners:
            continue
        finished = []
        for name in names:
            if standard(name) is None:
                print(f"{name} is not in METRIC_LEARN_DATA: skipped")
                continue
            ours = run(sys.executable, "ours", learner, name, args.limit)
            python = old if library == OLD else sys.executable
            peer = run(python, library, learner, name, args.limit)
            for whose, fit in [("ours", ours), (library, peer)]:
                fits.setdefault((learner, name), {})[whose] = cells(fit, ours)
                print(learner, name, whose, *cells(fit, ours), sep=" | ", flush=True)
            if isinstance(peer, dict):
                finished.append((ours, peer))
        if finished:
            ratios[learner, library], overall = summarise(finished)
            summary.append([learner, library, *overall])
    if args.learners:
        return

    rows = [[*task, whose, *row] for task in fits for whose, row in fits[task].items()]
    header = ["learner", "data", "library", "seconds", "ratio", "MB", "objective"]
    write_table("speed", [*header, "error %"], rows, COMMAND)
    header = ["learner", "peer", "sets", "mean ratio", "least ratio", "mean error %"]
    write_table("speed_summary", header, summary, COMMAND)
    names = list(dict.fromkeys(name for _, name in fits))
    plain = [error_on(name, np.eye(standard(name)[0].shape[1])) for name in names]
    rows = [[name, f"{error:.2f}"] for name, error in zip(names, plain, strict=True)]
    write_table("euclidean", ["data", "Euclidean error %"], rows, COMMAND)
    chart(ratios)


if __name__ == "__main__":
    main()
