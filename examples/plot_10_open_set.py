"""
Enrol new classes, and meet a stranger
======================================

A metric is learned from some people. Others are then enrolled from three examples
each, and a third group is never shown. The data is made up: everyone's examples vary
in the same few ways, as photographs do with the light.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import DetCurveDisplay

from metric_learn import InfoNCE_Supervised
from metric_learn.neighbors import OpenSetClassifier

rng = np.random.default_rng(0)
lighting = rng.normal(size=(6, 48))


def photographs(n_people, n_each):
    people = np.repeat(np.arange(n_people), n_each)
    X = rng.normal(size=(n_people, 48))[people]
    X += 0.6 * rng.normal(size=(len(X), 6)) @ lighting + 0.8 * rng.normal(size=X.shape)
    return X, people


metric = InfoNCE_Supervised(new_classes=True, random_state=0)
metric.fit(*photographs(100, 8))
print(f"The learned map has the strength {metric.strength_}.")

# %%
# Fifty new people are enrolled. Their other photographs, and those of fifty strangers,
# come to the door.

X, y = photographs(100, 20)
enrolled = (y < 50) & (np.arange(len(y)) % 20 < 3)
visitors, is_known = X[~enrolled], y[~enrolled] < 50

_, ax = plt.subplots()
for name, estimator in [("cosine", None), ("learned", FrozenEstimator(metric))]:
    door = OpenSetClassifier(estimator, false_reject_rate=0.1)
    refused = door.fit(X[enrolled], y[enrolled]).predict(visitors) == -1
    print(
        f"{name}: refuses {refused[is_known].mean():.0%} of the known, and "
        f"{refused[~is_known].mean():.0%} of the strangers"
    )
    scores = door.score_samples(visitors)
    DetCurveDisplay.from_predictions(is_known, scores, name=name, ax=ax)
ax.set(xlabel="strangers let in", ylabel="known people refused")
plt.show()

# %%
# A stranger becomes known with one call, and the metric stays as it is.

examples = X[y == 99]
print(door.predict(examples[3:8]))
print(door.enroll(examples[:3], [99] * 3).predict(examples[3:8]))
