"""
A tour of the learners
======================

Five learners on the standardised wine data. Each panel shows the two main directions of
the learned space, and the cross-validated 3-NN accuracy in the whole of it.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import metric_learn as ml

X, y = load_wine(return_X_y=True)
learners = {
    "Euclidean": "passthrough",
    "NCA": ml.NCA(),
    "LMNN": ml.LMNN(),
    "LFDA": ml.LFDA(),
    "ITML": ml.ITML_Supervised(random_state=0),
    "SCML": ml.SCML_Supervised(random_state=0),
}

figure, axes = plt.subplots(2, 3, figsize=(10, 6), layout="constrained")
for ax, (name, learner) in zip(axes.flat, learners.items(), strict=True):
    embed = make_pipeline(StandardScaler(), learner)
    accuracy = cross_val_score(
        make_pipeline(embed, KNeighborsClassifier(3)), X, y
    ).mean()
    ax.scatter(*PCA(2).fit_transform(embed.fit_transform(X, y)).T, c=y, s=12)
    ax.set(title=f"{name}: {accuracy:.1%}", xticks=[], yticks=[])
plt.show()
