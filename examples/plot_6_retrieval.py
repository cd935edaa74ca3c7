"""
Retrieval
=========

Search a gallery of digits for the queries that the Euclidean distance gets most wrong.
Results of another class are drawn in red.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors

from metric_learn import NCA
from metric_learn.metrics import retrieval_scores

X, y = load_digits(return_X_y=True)
gallery, queries, gallery_y, query_y = train_test_split(X, y, random_state=0)
nca = NCA().fit(gallery, gallery_y)
for name, model in {"Euclidean": None, "NCA": nca}.items():
    scores = retrieval_scores(
        model, queries, query_y, gallery=gallery, gallery_y=gallery_y
    )
    print(name, {key: round(value, 3) for key, value in scores.items()})

found = {
    "Euclidean": NearestNeighbors().fit(gallery).kneighbors(queries, 8)[1],
    "NCA": nca.search(queries, gallery, 8)[1],
}
hard = np.argsort(np.sum(gallery_y[found["Euclidean"]] == query_y[:, None], axis=1))[:6]

figure = plt.figure(figsize=(10, 3.8), layout="constrained")
for panel, (name, indices) in zip(
    figure.subfigures(1, 2, wspace=0.1), found.items(), strict=True
):
    panel.suptitle(f"{name}: the query, then its results")
    for row, i in zip(panel.subplots(6, 9), hard, strict=True):
        row[0].imshow(queries[i].reshape(8, 8), cmap="Blues")
        for ax, j in zip(row[1:], indices[i], strict=True):
            colours = "Greys" if gallery_y[j] == query_y[i] else "Reds"
            ax.imshow(gallery[j].reshape(8, 8), cmap=colours)
plt.setp(figure.axes, xticks=[], yticks=[])
plt.show()
