"""
Clustering with must-link and cannot-link pairs
===============================================

A hundred judgements of "same" and "different" teach MMC what k-means should look for.
"""

import matplotlib.pyplot as plt
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from metric_learn import MMC, Constraints

X, species = load_iris(return_X_y=True)
pairs, y = next(Constraints(species).iter_pairs(100, random_state=0))
spaces = {"Euclidean": X, "MMC": MMC(preprocessor=X).fit(pairs, y).transform(X)}

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, (name, points) in zip(axes, spaces.items(), strict=True):
    clusters = KMeans(3, n_init=10, random_state=0).fit_predict(points)
    agreement = adjusted_rand_score(species, clusters)
    ax.scatter(X[:, 2], X[:, 3], c=clusters, s=15)
    ax.set(title=f"{name}: adjusted Rand index {agreement:.2f}")
    ax.set(xlabel="petal length", ylabel="petal width")
plt.show()
