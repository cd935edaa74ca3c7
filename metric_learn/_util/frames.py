"""DataFrames of any library, through narwhals."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from narwhals.exceptions import DuplicateError

from .._numerics.arrays import Array, slices

#: The names of a frame's columns, of any type, or None if there was no frame.
Columns: TypeAlias = list[Hashable] | None


def is_frame(X: object) -> bool:
    """Tell whether `X` is a DataFrame that is in memory."""
    return not isinstance(X, np.ndarray) and is_into_dataframe(X)


def refuse_lazy_frame(X: Any, name: str) -> None:
    """Raise an error for a DataFrame that has yet to be computed."""
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy DataFrame. Collect it, or if it is Dask's, pass "
            f"{name}.to_dask_array()."
        )


def _open(frame: Any) -> tuple[Any, list[Hashable]]:
    try:
        opened = nw.from_native(frame, eager_only=True)
    except DuplicateError:  # pandas lets names repeat
        numbered = frame.set_axis(range(frame.shape[1]), axis=1)
        return nw.from_native(numbered, eager_only=True), list(frame.columns)
    return opened, list(opened.columns)


def column_names(X: object) -> Columns:
    """Return the names of the columns, if `X` is a frame."""
    return _open(X)[1] if is_frame(X) else None


def frame_values(frame: object) -> Array:
    """Return the values: as numbers if all are, and otherwise as objects."""
    opened, _ = _open(frame)
    first, *others = set(opened.schema.dtypes()) or {nw.Float64()}
    plain = not others and (first.is_numeric() or first == nw.Boolean)
    if plain and (values := opened.to_numpy()).dtype != object:
        return values
    # Column by column, since a joint conversion could turn dates into numbers.
    columns = [column.to_numpy() for column in opened.iter_columns()]
    if not all(column.dtype.kind in "biuf" for column in columns):
        columns = [_as_objects(column) for column in columns]
    return np.column_stack(columns)


def _as_objects(column: Array) -> Array:
    return (column.astype(str) if column.dtype.kind in "mM" else column).astype(object)


def python_values(X: Any) -> Array:
    """Return a frame, a series or a list as objects, none converted to suit another."""
    if is_frame(X):
        return np.column_stack([python_values(c) for c in _open(X)[0].iter_columns()])
    series = nw.from_native(X, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return np.array(series.to_list(), object)
    if hasattr(
        X, "__dlpack__"
    ):  # a tensor, whose items are tensors that equal no other
        return np.asarray(X, object)
    return np.array(list(X) if isinstance(X, Iterable) else X, object)


def take_rows(frame: Any, positions: Array) -> Any:
    """Return some rows, as a frame of the same library."""
    return nw.from_native(frame, eager_only=True)[positions].to_native()


def swap_columns(source: Any, frame: Any, most: int) -> Iterator[tuple[Array, Any]]:
    """Yield positions of columns, and a stack of as many copies of the frame.

    In each copy, one of those columns is taken from `source`. A stack has at `most` so
    many copies.
    """
    opened, donor = (nw.from_native(f, eager_only=True) for f in (frame, source))
    n, own = len(opened), list(opened.iter_columns())
    given = [c.alias(o.name) for c, o in zip(donor.iter_columns(), own, strict=True)]
    alike = np.array([a.dtype == b.dtype for a, b in zip(given, own, strict=True)])
    # Values of two types cannot share a column.
    for j in np.flatnonzero(~alike):
        yield np.array([j]), opened.with_columns(given[j]).to_native()
    shared = np.flatnonzero(alike)
    both = nw.concat([opened, opened.with_columns(given[j] for j in shared)])
    for part in slices(len(shared), most):
        copies, rows = np.divmod(np.arange(n * len(shared[part])), n)
        stack = nw.maybe_reset_index(both[rows])
        columns = (
            nw.maybe_reset_index(both.get_column(own[j].name)[rows + n * (copies == i)])
            for i, j in enumerate(shared[part])
        )
        yield shared[part], stack.with_columns(*columns).to_native()


def with_values(frame: Any, values: Array) -> Any:
    """Return a frame of the same library, columns and index, that holds `values`."""
    opened = nw.from_native(frame, eager_only=True)
    columns = (
        nw.new_series(name, column, backend=opened.implementation)
        for name, column in zip(opened.columns, values.T, strict=True)
    )
    return opened.with_columns(*columns).to_native()


def row_labels(X: Any) -> list[Hashable] | None:
    """Return the index of a frame, if its library has such a thing."""
    index = nw.maybe_get_index(_open(X)[0]) if is_frame(X) else None
    return None if index is None else list(index)
