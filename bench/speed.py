"""Our learners beside their peers, at their defaults, each fit in its own process."""

import argparse
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import gmean
from sklearn.neighbors import KNeighborsRegressor

from metric_learn import Constraints
from metric_learn.constraints import wrap_pairs

from .data import STANDARD_SETS, knn_error, standard
from .measure import RESULTS, read_table, write_table
from .objectives import OBJECTIVES

OLD = "0.7.0"
CONTESTS = [
    ("NCA", "scikit-learn"),
    ("LMNN", "mlpack"),
    ("LMNN", OLD),
    ("ITML_Supervised", OLD),
    ("MMC_Supervised", OLD),
    ("SCML_Supervised", OLD),
    ("MLKR", OLD),
    ("LSML_Supervised", OLD),
    ("SDML_Supervised", OLD),
    ("LFDA", OLD),
    ("RCA", OLD),
    ("RCA_Supervised", OLD),
    ("Covariance", OLD),
    ("Constraints", OLD),
]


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
    if name == "kin8nm":
        return {"X": X, "y": y}
    n = 20 * len(set(y)) ** 2
    drawn = Constraints(y).positive_negative_pairs(n, random_state=0)
    pairs, signs = wrap_pairs(X, drawn)
    return {"X": X, "y": y, "pairs": pairs, "signs": signs}


def error_on(name, L):
    train, test, y_train, y_test = standard(name)
    train, test = train @ L.T, test @ L.T
    if name == "kin8nm":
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
        try:
            subprocess.run(command, timeout=allowed, check=True, capture_output=True)
        except subprocess.TimeoutExpired:
            return f"over {limit} s"
        except subprocess.CalledProcessError:
            return "fails"
        found = dict(np.load(result))
    if np.iscomplexobj(found["L"]) or not np.isfinite(found["L"]).all():
        return "not finite"
    objective = OBJECTIVES.get(learner)
    return {
        "seconds": float(found["seconds"]),
        "mb": float(found["mb"]),
        "objective": objective(found["last"], **arrays) if objective else None,
        "error": error_on(name, found["L"]),
    }


def cells(ours, peer):
    def both(key, form):
        values = [r[key] if isinstance(r, dict) else None for r in (ours, peer)]
        return " / ".join("-" if v is None else format(v, form) for v in values)

    finished = isinstance(peer, dict)
    return [
        both("seconds", ".3g"),
        f"{peer['seconds'] / ours['seconds']:.1f}×" if finished else peer,
        both("mb", ".0f"),
        both("objective", ".5g").replace("- / -", "n/a"),
        both("error", ".2f"),
    ]


def chart(ratios):
    figure, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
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
    parser.add_argument("--limit", type=int, default=120, help="seconds for a fit")
    parser.add_argument("--old-env", type=Path, default=Path(".venv-old"))
    parser.add_argument("learners", nargs="*", help="measure only these again")
    args = parser.parse_args()
    old = old_python(args.old_env.absolute())

    rows, summary, ratios = [], [], {}
    for learner, library in CONTESTS:
        if args.learners and learner not in args.learners:
            kept = [row for row in read_table("speed") if row[:2] == [learner, library]]
            rows += kept
            summary += [
                r for r in read_table("speed_summary") if r[:2] == [learner, library]
            ]
            if found := [float(row[4][:-1]) for row in kept if row[4].endswith("×")]:
                ratios[learner, library] = found
            continue
        done = []
        for name in ["kin8nm"] if learner == "MLKR" else STANDARD_SETS:
            if standard(name) is None:
                print(f"{name} is not in METRIC_LEARN_DATA: skipped")
                continue
            ours = run(sys.executable, "ours", learner, name, args.limit)
            python = old if library == OLD else sys.executable
            peer = run(python, library, learner, name, args.limit)
            rows.append([learner, library, name, *cells(ours, peer)])
            print(*rows[-1], sep=" | ", flush=True)
            if isinstance(peer, dict):
                done.append(
                    (peer["seconds"] / ours["seconds"], ours["error"], peer["error"])
                )
        if done:
            ratios[learner, library], our_errors, peer_errors = np.transpose(done)
            mean, least = (
                gmean(ratios[learner, library]),
                ratios[learner, library].min(),
            )
            errors = f"{our_errors.mean():.2f} / {peer_errors.mean():.2f}"
            summary.append(
                [learner, library, len(done), f"{mean:.1f}×", f"{least:.1f}×", errors]
            )

    header = [
        "learner",
        "peer",
        "data",
        "seconds",
        "ratio",
        "MB",
        "objective",
        "error %",
    ]
    write_table("speed", header, rows, "make bench")
    header = ["learner", "peer", "sets", "mean ratio", "least ratio", "mean error %"]
    write_table("speed_summary", header, summary, "make bench")
    chart(ratios)


if __name__ == "__main__":
    main()
