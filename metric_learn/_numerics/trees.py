"""Regression trees as plain arrays, which outlast any version of scikit-learn."""

from typing import Any

import numpy as np

from .arrays import Array


def flatten_tree(tree: Any, scale: float) -> dict[str, Array]:
    """Copy a fitted ``tree_`` and scale its values. Leaves lead to themselves."""
    leaf, nodes = tree.children_left < 0, np.arange(tree.node_count)
    children = np.column_stack([tree.children_left, tree.children_right])
    return {
        "feature": np.where(leaf, 0, tree.feature),
        "threshold": np.array(tree.threshold),
        "children": np.where(leaf[:, None], nodes[:, None], children),
        "value": scale * tree.value[:, :, 0],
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
