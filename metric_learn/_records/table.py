"""Raw records, in whatever container, as columns of Python values."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from .._numerics.arrays import Array
from .._util.frames import is_frame, refuse_lazy_frame
from .._util.messages import brief, warn
from .._util.preprocessor import check_positions
from .._util.values import as_keys

Table: TypeAlias = dict[Hashable, Array]

#: The name of the column that a list of strings is.
TEXT = "text"


def n_records(table: Table) -> int:
    """Return the number of rows."""
    return len(next(iter(table.values())))


def take(table: Table, rows: Array) -> Table:
    """Pick rows by position."""
    return {name: values[rows] for name, values in table.items()}


def _objects(values: Iterable[Any]) -> Array:
    return np.fromiter(values, object)


def _is_list_of_frames(X: Any) -> bool:
    return isinstance(X, (list, tuple)) and len(X) > 0 and all(map(is_frame, X))


def read_table(X: Any, name: str, rows: Array | None = None) -> Table:
    """Return the columns of a frame, of a record as a dict, or of a list of strings.

    `rows` are positions to pick, so that no more than those is converted.
    """
    if _is_list_of_frames(X):
        first, *others = (read_table(part, name) for part in X)
        parts = [first, *(with_columns(part, first, name) for part in others)]
        table = {key: np.concatenate([part[key] for part in parts]) for key in first}
    elif is_frame(X):
        if not len(X.columns) or len(set(X.columns)) < len(X.columns):
            raise ValueError(f"{name} must have columns, each with a name of its own.")
        frame = nw.from_native(X, eager_only=True)
        if rows is not None:
            frame = frame[check_positions(rows, len(frame), "The row numbers")]
            rows = None
        table = {c.name: _objects(c.to_list()) for c in frame.iter_columns()}
    elif isinstance(X, Mapping):
        table = {key: _objects([value]) for key, value in X.items()}
    else:
        refuse_lazy_frame(X, name)
        values = (
            _objects(X) if isinstance(X, Iterable) and not isinstance(X, str) else None
        )
        if values is None or any(
            isinstance(v, (list, tuple, np.ndarray, dict)) for v in values
        ):
            raise TypeError(
                f"{name} must be a DataFrame or a list of strings, got {brief(X)}."
            )
        table = {TEXT: values}
    if rows is not None:
        table = take(table, check_positions(rows, n_records(table), "The row numbers"))
    if not n_records(table):
        raise ValueError(f"{name} has 0 records; at least 1 is required.")
    return table


def with_columns(table: Table, wanted: Iterable[Hashable], name: str) -> Table:
    """Return the wanted columns, by name. A list of strings serves as any lone one."""
    wanted = list(wanted)
    if len(wanted) == 1 and list(table) == [TEXT]:
        return {wanted[0]: table[TEXT]}
    absent = [key for key in wanted if key not in table]
    if absent:
        raise ValueError(f"{name} lacks the column(s) {brief(absent)}.")
    return {key: table[key] for key in wanted}


def row_numbers(X: Any, name: str) -> Array | None:
    """Return `X` as an array, if it holds row numbers rather than records."""
    if is_frame(X) or isinstance(X, (Mapping, str)):
        return None
    if isinstance(X, (list, tuple)) and any(
        isinstance(v, str) or is_frame(v) for v in X
    ):
        return None
    keys = as_keys(X, name)
    return keys if keys.dtype.kind in "iuf" and keys.ndim and len(keys) else None


def check_pairs(pairs: Any, name: str) -> Array:
    """Return pairs of row numbers."""
    keys = as_keys(pairs, name)
    if keys.shape[1:] != (2,) or not len(keys) or keys.dtype.kind not in "iuf":
        raise ValueError(
            f"{name} must hold row numbers of the preprocessor, in shape (n_pairs, 2), "
            f"got {keys.dtype} values in shape {keys.shape}."
        )
    return keys


def warn_if_not_offset(matches: Array, records: Any) -> None:
    """Warn if matches look like positions in each of two frames, as `link` gives."""
    if not _is_list_of_frames(records) or len(records) != 2:
        return
    sizes = [len(frame) for frame in records]
    if np.all(matches < sizes) and np.any(matches[:, 1] < sizes[0]):
        warn(
            "Some matches pair two rows of the first frame. Rows are numbered through "
            f"both frames, so add {sizes[0]} to a position in the second. If these "
            "pairs are meant, concatenate the frames yourself."
        )
