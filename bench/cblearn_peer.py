"""Fit cblearn's embeddings to triplets. It runs in its own environment.

Usage: python cblearn_peer.py NAME N_COMPONENTS TRIPLETS.npy RESULT.npz
"""

import sys
import time

import numpy as np
from cblearn import embedding

name, n_components, source, target = sys.argv[1:]
triplets = np.load(source)
model = getattr(embedding, name)(int(n_components), random_state=0)
start = time.perf_counter()
model.fit(triplets)
np.savez(target, positions=model.embedding_, seconds=time.perf_counter() - start)
