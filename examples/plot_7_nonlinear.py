"""
Local and nonlinear metrics
===========================

Each of these four classes is thin in two features of its own, so no single linear
metric suits them all. A metric for each class does; trees and a kernel map help too.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from metric_learn import GBLMNN, LMNN, MultiMetricLMNN

y = np.arange(2000) % 4
thin = np.arange(8) // 2 == y[:, None]
X = np.random.default_rng(0).normal(size=(2000, 8)) * np.where(thin, 0.05, 1)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

kernel = Nystroem(gamma=0.1, n_components=100, random_state=0)
models = {
    "Euclidean": KNeighborsClassifier(3),
    "LMNN": make_pipeline(LMNN(), KNeighborsClassifier(3)),
    "Nystroem, then LMNN": make_pipeline(kernel, LMNN(), KNeighborsClassifier(3)),
    "GBLMNN": make_pipeline(GBLMNN(random_state=0), KNeighborsClassifier(3)),
    "MultiMetricLMNN": MultiMetricLMNN(random_state=0),
}
accuracies = [m.fit(X_train, y_train).score(X_test, y_test) for m in models.values()]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
left.bar_label(left.barh(list(models), accuracies), fmt="%.2f", padding=3)
left.set(title="3-NN test accuracy", xlim=(0, 1.1))
weights = np.linalg.norm(models["MultiMetricLMNN"].components_, axis=1)
figure.colorbar(right.imshow(weights))
right.set(
    title="Each class's weights", xlabel="feature", ylabel="class", yticks=range(4)
)
plt.show()
