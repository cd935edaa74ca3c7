"""
Streams and Dask
================

Learn from one batch at a time, and from a Dask array that is never collected.
"""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from metric_learn import NCA, ITML_Supervised
from metric_learn.metrics import retrieval_scores

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)


def quality(model):
    return retrieval_scores(model, X_test, y_test)["map_at_r"]


stream, curve = NCA(random_state=0), [quality(None)]
for rows in np.array_split(np.arange(len(X)), 10):
    curve.append(quality(stream.partial_fit(X[rows], y[rows])))

# With a distributed.Client open, the same line runs on its workers.
on_dask = ITML_Supervised(random_state=0).fit(da.from_array(X, chunks=(400, 64)), y)

figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.plot(curve, marker="o", label="NCA, streamed")
ax.axhline(quality(on_dask), color="C1", label="ITML, on Dask")
ax.axhline(curve[0], color="grey", label="Euclidean")
ax.set(xlabel="batches seen", ylabel="MAP@R on test digits")
ax.legend()
plt.show()
