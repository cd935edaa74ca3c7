"""
Clustering: ask, and fit again
==============================

The model says which pairs of digits to look at, hears whether they are the same, and
clusters again. The true digits stand in for the person who answers.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from metric_learn.cluster import ConstrainedClustering

X, digits = load_digits(return_X_y=True)
model = ConstrainedClustering(10, warm_start=True, random_state=0).fit(X)
pairs, same = [], []
agreement = {0: adjusted_rand_score(digits, model.labels_)}

for _ in range(8):
    for i, j in model.suggest_pairs(X, 20):
        pairs.append((i, j))
        same.append(digits[i] == digits[j])
    model.fit(X, pairs=pairs, pair_y=same)
    agreement[len(pairs)] = adjusted_rand_score(digits, model.labels_)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plain = KMeans(10, n_init=10, random_state=0).fit_predict(X)
left.plot(list(agreement), list(agreement.values()), "o-", label="suggested pairs")
left.axhline(adjusted_rand_score(digits, plain), color="k", ls="--", label="k-means")
left.set(xlabel="answers", ylabel="adjusted Rand index")
left.legend()

images = X[model.suggest_pairs(X, 6)].reshape(6, 2, 8, 8)
images = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)]).reshape(6, 20, 10)
right.imshow(np.hstack(images), cmap="gray_r")
right.set_title("Next questions: is each the same as the one below?")
right.axis("off")
plt.show()
