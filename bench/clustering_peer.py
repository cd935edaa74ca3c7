"""Fit one of the peer's clusterers, in its own environment, on the arrays of a file.

Usage: clustering_peer.py NAME FILE. It prints the seconds and the labels, as JSON.
"""

import json
import sys
import time

import numpy as np
from active_semi_clustering.semi_supervised import pairwise_constraints

name, path = sys.argv[1:]
task = np.load(path)
must, cannot = (
    list(map(tuple, task["pairs"][task["pair_y"] == same].tolist()))
    for same in (True, False)
)
np.random.seed(task["seed"])  # noqa: NPY002 (the peer takes no seed)
model, X = getattr(pairwise_constraints, name)(int(task["n_clusters"])), task["X"]
start = time.perf_counter()
model.fit(X, ml=must, cl=cannot)
print(json.dumps([time.perf_counter() - start, model.labels_.tolist()]))
