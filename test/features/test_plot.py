import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from learners import arguments, assert_close, blobs, fit
from scipy.spatial.distance import pdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from metric_learn import HDSL, ITML, LFDA, MLKR, NCA, plot

X, y = blobs()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_embedding_shows_the_learned_distances_and_the_classes():
    pipeline = make_pipeline(StandardScaler(), NCA(n_components=2)).fit(X, y)
    axes = plt.subplots(1, 2)[1]
    display = plot.EmbeddingDisplay.from_estimator(
        pipeline, X, np.array(list("abc"))[y], ax=axes, s=3
    )
    assert display.ax_[1] is axes[1]
    assert_close(
        pdist(axes[1].collections[0].get_offsets()), pdist(pipeline.transform(X))
    )
    assert [text.get_text() for text in axes[1].get_legend().texts] == list("abc")


def test_a_real_target_gets_a_colour_bar():
    model = MLKR(n_components=1).fit(X, X[:, 0])
    assert (
        len(plot.EmbeddingDisplay.from_estimator(model, X, X[:, 0]).figure_.axes) == 3
    )


def test_pair_distances_and_the_threshold():
    model = fit(ITML, X, y)
    ax = plot.PairDistanceDisplay.from_estimator(model, *arguments(ITML, X, y)).ax_
    assert [sum(bar.get_height() for bar in bars) for bars in ax.containers] == [60, 60]
    assert ax.lines[0].get_xdata()[0] == model.threshold_


def test_the_matrix_carries_the_feature_names():
    model = LFDA().fit(pd.DataFrame(X, columns=list("abcd")), y)
    ax = plot.MetricMatrixDisplay.from_estimator(model).ax_
    assert_close(ax.images[0].get_array(), model.get_mahalanobis_matrix())
    assert [label.get_text() for label in ax.get_yticklabels()] == list("abcd")
    model = fit(HDSL, X, y)
    display = plot.MetricMatrixDisplay.from_estimator(model, feature_names=list("wxyz"))
    assert_close(display.matrix, model.get_bilinear_matrix().toarray())


def test_the_loss_curve():
    model = NCA().fit(X, y)
    assert_close(
        plot.LossCurveDisplay.from_estimator(model).ax_.lines[0].get_ydata(),
        model.loss_curve_,
    )


def test_bad_requests_are_named(monkeypatch):
    with pytest.raises(TypeError, match="LFDA has no loss_curve_"):
        plot.LossCurveDisplay.from_estimator(LFDA().fit(X, y))
    with pytest.raises(ValueError, match="2 Axes"):
        plot.EmbeddingDisplay(X, X).plot(plt.gca())
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        plot.LossCurveDisplay([1]).plot()
