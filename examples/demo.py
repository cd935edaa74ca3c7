"""Learn a metric where most columns are noise, and show what it does for k-NN."""

from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from metric_learn import NCA
from metric_learn.plot import EmbeddingDisplay

X, y = make_classification(1000, 40, n_informative=5, n_classes=3, random_state=0)

for first in (StandardScaler(), NCA()):
    accuracy = cross_val_score(
        make_pipeline(first, KNeighborsClassifier()), X, y
    ).mean()
    print(f"Cross-validated k-NN accuracy after {first}: {accuracy:.2f}")

EmbeddingDisplay.from_estimator(NCA().fit(X, y), X, y).figure_.savefig("demo.png")
print("Saved the embedding to demo.png")
