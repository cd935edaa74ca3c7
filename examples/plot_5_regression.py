"""
Regression with MLKR
====================

Only five of the fifteen features of Friedman's problem matter. MLKR finds them, and
the nearest neighbours then predict far better.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from metric_learn import MLKR

X, y = make_friedman1(1500, n_features=15, noise=1, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
steps = {"Euclidean": "passthrough", "MLKR": MLKR()}

figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
for ax, (name, step) in zip(axes[:2], steps.items(), strict=True):
    model = make_pipeline(step, KNeighborsRegressor()).fit(X_train, y_train)
    ax.scatter(y_test, model.predict(X_test), s=8)
    ax.axline((15, 15), slope=1, color="k", linewidth=1)
    ax.set(title=f"{name}: R² = {model.score(X_test, y_test):.2f}")
    ax.set(xlabel="target", ylabel="prediction")
axes[2].bar(range(15), steps["MLKR"].feature_importances_)
axes[2].set(title="Feature importances", xlabel="feature")
plt.show()
