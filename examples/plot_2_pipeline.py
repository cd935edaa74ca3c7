"""
A tuned k-NN pipeline
=====================

Tune NCA and the classifier together on a DataFrame, then see which features the metric
relies on.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from metric_learn import NCA
from metric_learn.plot import MetricMatrixDisplay

X, y = load_wine(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

scaler = StandardScaler().set_output(transform="pandas")
pipeline = make_pipeline(scaler, NCA(), KNeighborsClassifier())
grid = {"nca__n_components": [2, 5, 13], "kneighborsclassifier__n_neighbors": [1, 5]}
search = GridSearchCV(pipeline, grid).fit(X_train, y_train)
print(search.best_params_, f"test accuracy: {search.score(X_test, y_test):.3f}")

nca = search.best_estimator_["nca"]
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5), layout="constrained")
importances = pd.Series(nca.feature_importances_, nca.feature_names_in_)
importances.sort_values().plot.barh(ax=left, title="Feature importances")
MetricMatrixDisplay.from_estimator(nca, ax=right).ax_.set_title("Mahalanobis matrix")
plt.show()
