"""
Pair verification with disjoint folds
=====================================

Are two pictures the same digit? The folds share no picture, and PCA is fitted inside
each of them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from metric_learn import ITML, Constraints
from metric_learn.model_selection import DisjointTupleKFold
from metric_learn.plot import LossCurveDisplay, PairDistanceDisplay
from metric_learn.preprocessing import TupleTransformer

X, digits = load_digits(return_X_y=True)
pairs, y = next(Constraints(digits).iter_pairs(10_000, random_state=0))

verifier = make_pipeline(TupleTransformer(PCA(25), preprocessor=X), ITML())
folds = DisjointTupleKFold(3)
plain = -np.linalg.norm(X[pairs[:, 0]] - X[pairs[:, 1]], axis=1)
print(f"Euclidean AUC: {roc_auc_score(y, plain):.3f}")
print(f"ITML AUC: {cross_val_score(verifier, pairs, y, cv=folds).mean():.3f}")

train, test = next(folds.split(pairs, y))
verifier.fit(pairs[train], y[train])
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
PairDistanceDisplay.from_estimator(verifier, pairs[test], y[test], ax=left)
LossCurveDisplay.from_estimator(verifier, ax=right)
plt.show()
