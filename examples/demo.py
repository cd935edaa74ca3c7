"""Learn a metric on the wine data, and show what it does for nearest neighbours."""

from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from metric_learn import NCA
from metric_learn.plot import EmbeddingDisplay

wine = load_wine()
X, y = wine.data, wine.target_names[wine.target]

before = cross_val_score(KNeighborsClassifier(3), X, y).mean()
after = cross_val_score(make_pipeline(NCA(), KNeighborsClassifier(3)), X, y).mean()
print(f"Cross-validated 3-NN accuracy: {before:.3f} Euclidean, {after:.3f} with NCA")

EmbeddingDisplay.from_estimator(NCA().fit(X, y), X, y).figure_.savefig("demo.png")
print("Saved the embedding to demo.png")
