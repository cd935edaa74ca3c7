"""Why SDML has its own solver: how often scikit-learn's graphical lasso gives up."""

import warnings

import numpy as np
from scipy.linalg import eigvalsh
from sklearn.covariance import graphical_lasso
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

from metric_learn import SDML, Constraints
from metric_learn.constraints import wrap_pairs

from .data import load
from .results import write_table


def succeeds(call, *args):
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            call(*args)
        except (ArithmeticError, ValueError, ConvergenceWarning):
            return False
    return True


def main():
    sets = [load_wine(return_X_y=True), load_breast_cancer(return_X_y=True)]
    sets += [load(name) for name in ("vehicle", "satimage", "letter")]
    rows = []
    for prior in ("identity", "covariance"):
        solved = np.zeros(2, int)
        for X, y in sets:
            pairs, signs = wrap_pairs(
                X, Constraints(y).positive_negative_pairs(500, random_state=0)
            )
            inverse = np.cov(X.T) if prior == "covariance" else np.eye(X.shape[1])
            model, V = SDML(prior=prior), pairs[:, 0] - pairs[:, 1]
            signed = (V.T * signs) @ V
            A = inverse - 0.5 * signed / eigvalsh(signed, inverse)[0]
            solved += (
                succeeds(model.fit, pairs, signs),
                succeeds(graphical_lasso, A, 0.01),
            )
        rows.append([prior, *(f"{count} of {len(sets)}" for count in solved)])
    header = ["prior, on unscaled data", "SDML converges", "graphical_lasso converges"]
    write_table("glasso", header, rows, "python -m bench.glasso")


if __name__ == "__main__":
    main()
