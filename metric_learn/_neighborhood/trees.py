"""Regression trees as plain arrays, which outlast any version of scikit-learn."""

import numpy as np
from numpy.random import Generator

from .._numerics.arrays import Array, group_sums

#: The fewest points in a leaf; with fewer, a tree moves single points and overfits.
_LEAF_SIZE = 5
#: A split costs features times outputs, so it is chosen from at most this many of each.
_FEATURES, _OUTPUTS = 32, 20


def _sketch(Y: Array, rng: Generator) -> Array:
    """Return `Y` along a few directions that hold much of its variance."""
    directions = Y.T @ (Y @ rng.standard_normal((Y.shape[1], _OUTPUTS)).astype(Y.dtype))
    return Y @ np.linalg.qr(directions)[0]


def fit_tree(X: Array, Y: Array, depth: int, rng: Generator) -> dict[str, Array]:
    """Return a tree that predicts the rows of `Y`. Leaves lead to themselves."""
    from sklearn.tree import DecisionTreeRegressor

    model = DecisionTreeRegressor(
        max_depth=depth,
        min_samples_leaf=_LEAF_SIZE,
        max_features=min(X.shape[1], _FEATURES),
        random_state=rng.integers(2**31),
    )
    tree = model.fit(X, Y if Y.shape[1] <= _OUTPUTS else _sketch(Y, rng)).tree_
    found, nodes = model.apply(X), np.arange(tree.node_count)
    sizes = np.maximum(np.bincount(found, minlength=len(nodes)), 1)
    leaf = tree.children_left < 0
    children = np.column_stack([tree.children_left, tree.children_right])
    return {
        "feature": np.where(leaf, 0, tree.feature),
        "threshold": np.array(tree.threshold),
        "children": np.where(leaf[:, None], nodes[:, None], children),
        "value": group_sums(Y, found, len(nodes)) / sizes[:, None],
        "depth": np.array(tree.max_depth),
    }


def predict_tree(tree: dict[str, Array], X: Array) -> Array:
    """Return the value of the leaf that each row falls in."""
    nodes, offsets = np.zeros(len(X), np.intp), np.arange(len(X)) * X.shape[1]
    for _ in range(tree["depth"]):
        right = X.take(offsets + tree["feature"].take(nodes)) > tree["threshold"].take(
            nodes
        )
        nodes = tree["children"].take(2 * nodes + right)
    return tree["value"].take(nodes, axis=0)
