"""The residuals of a ridge regression, as they would be without each row's group."""

from collections.abc import Callable

import numpy as np

from .._data.blocks import total
from .._numerics.arrays import Array, as_float, slices
from .._numerics.threads import parallel_each

#: The rows whose features are formed at once.
_BLOCK = 1024
#: Added to a diagonal, since a group may be all that a direction was learned from.
_JITTER = 1e-9


def _members(groups: Array) -> list[Array]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def without_groups(groups: Array, R: Array, coefficients: Array) -> Array:
    """Return them for an exact regression, whose system has the inverse ``R.T @ R``."""
    left_out = np.empty(coefficients.shape)
    for rows in _members(groups):
        columns = as_float(R.T[rows])
        left_out[rows] = np.linalg.solve(columns @ columns.T, coefficients[rows])
    return left_out


def _solve_with_identity_less(gram: Array, right: Array) -> Array:
    return np.linalg.solve((1 + _JITTER) * np.eye(len(gram)) - gram, right)


def without_groups_by_features(
    groups: Array, features: Callable[[Array], Array], residuals: Array
) -> Array:
    """Return them for a regression whose hat matrix is ``B @ B.T``.

    `features` gives rows of B. For a group they are ``inv(I - B @ B.T) @ residuals``.
    """
    left_out = np.empty(residuals.shape)

    def of_small_groups(block: list[Array]) -> None:
        ends = np.cumsum([len(rows) for rows in block])
        parts = np.split(features(np.concatenate(block)), ends[:-1])
        for rows, B in zip(block, parts, strict=True):
            left_out[rows] = _solve_with_identity_less(B @ B.T, residuals[rows])

    def of_large_group(rows: Array) -> None:
        """Use Woodbury's identity, so that the cost is linear in the rows."""
        parts = [rows[part] for part in slices(len(rows), _BLOCK)]
        pairs = ((features(part), residuals[part]) for part in parts)
        shift = _solve_with_identity_less(*total((B.T @ B, B.T @ r) for B, r in pairs))
        for part in parts:
            left_out[part] = residuals[part] + features(part) @ shift

    blocks: list[list[Array]] = []
    members, room = _members(groups), 0
    for rows in members:
        if len(rows) <= _BLOCK:
            if len(rows) > room:
                blocks.append([])
                room = _BLOCK
            blocks[-1].append(rows)
            room -= len(rows)
    parallel_each(of_small_groups, blocks)
    parallel_each(of_large_group, [rows for rows in members if len(rows) > _BLOCK])
    return left_out
