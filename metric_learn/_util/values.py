"""Turn array-likes into real, finite arrays, without copying those that are."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._numerics.arrays import Array, as_dense, is_dask
from .frames import Columns, frame_values, is_frame, python_values, refuse_lazy_frame
from .messages import brief

# Squares of squares must stay within float64.
_MAX_MAGNITUDE = 1e70

_PIPELINE = "metric_learn.preprocessing.make_table_pipeline(learner)"
_ENCODE = f"Drop what is not a number, or encode it with {_PIPELINE}."
#: A table pipeline takes rows, so tuples of raw rows need another remedy.
ENCODE_TUPLES = (
    "Keep the raw rows in one table, give the tuples as its row numbers, and use "
    "make_pipeline(TupleTransformer(make_table_pipeline('passthrough'), "
    "preprocessor=table), learner)."
)


def _refuse_masked(X: Any, name: str) -> None:
    # NumPy would drop the masks of the rows of a list, too.
    parts = X if isinstance(X, (list, tuple)) else [X]
    if any(
        isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part)
        for part in _leaves(parts)
    ):
        raise ValueError(f"{name} has masked values. Impute or drop them.")


def _leaves(items: Sequence) -> Iterator[Any]:
    """Yield what nested lists hold, passing over those of plain numbers at C speed."""
    if not set(map(type, items)) <= {int, float, str}:
        for item in items:
            yield from _leaves(item) if isinstance(item, (list, tuple)) else [item]


def _is_tensor(X: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(X, torch.Tensor)


def _from_torch(X: Any) -> Any:
    """Return the values of a tensor, or of a list of tensors, in a type of NumPy's."""
    if isinstance(X, (list, tuple)) and len(X) and _is_tensor(X[0]):
        return [_from_torch(item)[()] if _is_tensor(item) else item for item in X]
    if not _is_tensor(X):
        return X
    is_exotic = X.is_floating_point() and X.element_size() < 4
    return (X.float() if is_exotic else X).numpy(force=True)


def as_array(X: Any, name: str) -> Any:
    """Return a NumPy, CSR or Dask array of any type, if `X` has a regular shape."""
    if sparse.issparse(X):
        return X.tocsr()
    if is_dask(X):
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        # Before the chunks are joined, which would trip over sparse ones.
        checked = X.map_blocks(
            _plain_chunk, name, meta=np.empty((0,) * X.ndim, X.dtype)
        )
        return checked.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    if is_frame(X):
        return frame_values(X)
    if not isinstance(X, (np.ndarray, list)):
        refuse_lazy_frame(X, name)
    _refuse_masked(X, name)
    try:
        return np.asarray(_from_torch(X))
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"{name} cannot be read as a NumPy array: {error} For a tensor, pass "
            f"{name}.detach().float().cpu()."
        ) from error
    except ValueError as error:
        raise ValueError(
            f"{name} is ragged: its rows differ in length. Every tuple must have the "
            "same size, and every point the same number of features."
        ) from error


def _plain_chunk(chunk: Any, name: str) -> Array:
    if sparse.issparse(chunk) or hasattr(chunk, "todense"):
        raise TypeError(
            f"{name} is a Dask array of sparse chunks. Make them dense with "
            "map_blocks, or compute one sparse matrix for a learner that takes those."
        )
    _refuse_masked(chunk, name)
    return np.asarray(chunk)


def as_keys(X: Any, name: str) -> Array:
    """Return labels or indicators in memory, with distinct values still distinct.

    NumPy would turn integers into floats beside a missing value or an unsigned
    integer, and numbers or NaN into text beside a string.
    """
    array, X = np.asarray(as_dense(as_array(X, name))), _from_torch(X)
    is_own_type = getattr(getattr(X, "dtype", None), "kind", None) == array.dtype.kind
    if array.dtype.kind in "fUS" and not is_own_type:
        objects = python_values(X)
        if all(isinstance(value, (str, bytes)) for value in objects.flat):
            return array
        array = objects
    return simplest(array.astype(object)) if array.dtype.kind in "OT" else array


def simplest(objects: Array) -> Array:
    """Return objects as numbers of one type, if that changes none of them."""
    kinds = set(map(type, objects.flat))
    if not all(issubclass(kind, (int, float, np.number, np.bool_)) for kind in kinds):
        return objects
    values = [v.item() if isinstance(v, np.generic) else v for v in objects.flat]
    plain = np.array(values)
    exact = all(a == b or a != a for a, b in zip(values, plain.tolist(), strict=True))
    return (plain if exact else np.array(values, object)).reshape(objects.shape)


def is_missing(value: Any) -> bool:
    """Tell whether a single value is None, NaN or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA refuses to be true or false
        return True


def as_real(X: Any, name: str, columns: Columns = None, remedy: str = "") -> Any:
    """Return an array of a real type. `columns` names its columns in errors."""
    if X.dtype.kind in "biuf":
        return X
    remedy = remedy or (ENCODE_TUPLES if X.ndim == 3 else _ENCODE)
    if X.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {name} has type {X.dtype}. Use the real "
            "and imaginary parts as separate features."
        )
    if X.dtype != object or is_dask(X):
        raise ValueError(f"{name} must hold numbers, but has type {X.dtype}. {remedy}")
    values = np.empty(X.shape)
    for j in range(X.shape[-1]):
        where = f"{name}{_in_column(j, columns)}"
        values[..., j] = _column_as_real(X[..., j], where, remedy)
    return values


def _column_as_real(column: Array, where: str, remedy: str) -> Array:
    flat = column.ravel()
    for kind, value in dict(zip(map(type, flat), flat, strict=True)).items():
        if issubclass(kind, (list, tuple, np.ndarray)):
            raise ValueError(f"{where} is ragged or nested. Stack it into one array.")
        if issubclass(kind, (str, bytes, complex)) or hasattr(value, "isoformat"):
            raise ValueError(
                f"{where} holds {brief(value)}, not a real number. {remedy}"
            )
        if is_missing(value) and not issubclass(kind, float):
            flat = np.where([type(v) is kind for v in flat], np.nan, flat)
    try:
        return flat.astype(float).reshape(column.shape)
    except TypeError as error:
        raise TypeError(f"{where} is not numeric: {error}") from error


def _in_column(position: int, columns: Columns) -> str:
    return f" (column {position if columns is None else columns[position]!r})"


def _is_moderate(values: Array) -> bool:
    if values.dtype == np.float16:
        # NumPy emulates this type, so its bits are far faster to search.
        return (
            values.view(np.int16).max() < 0x7C00
            and values.view(np.uint16).max() < 0xFC00
        )
    return -_MAX_MAGNITUDE < float(values.min()) <= float(values.max()) < _MAX_MAGNITUDE


def check_block(block: Any, name: str, columns: Columns = None) -> Any:
    """Raise an error that names the column if a value is not finite."""
    values = block.data if sparse.issparse(block) else block
    if values.dtype.kind != "f" or not values.size:
        return block
    if _is_moderate(values):
        return block
    first = np.argmin(np.abs(values.ravel(), dtype=float) < _MAX_MAGNITUDE)
    value = values.flat[first]
    column = block.indices[first] if sparse.issparse(block) else first % block.shape[-1]
    where = f"{name}{_in_column(int(column), columns)}"
    if np.isnan(value):
        raise ValueError(
            f"Input {where} contains NaN. Drop those rows, or impute the missing "
            f"values, with sklearn.impute.SimpleImputer or {_PIPELINE}."
        )
    found = "infinity" if np.isinf(value) else f"a value as large as {value:.0e}"
    raise ValueError(f"Input {where} contains {found}. Remove or rescale it.")


def check_finite(rows: Rows, name: str, columns: Columns = None) -> Rows:
    """Check the rows in use: now, or for a Dask array whenever they are computed."""
    data = rows.data
    if rows.is_remote:
        return Rows(data.map_blocks(check_block, name, dtype=data.dtype), rows.index)
    if rows.index is None or data.dtype.kind != "f":
        check_block(data, name, columns)
    else:
        used = Rows(data, np.unique(rows.index))
        used.map(lambda block: check_block(block, name, columns).shape[0]).reduce()
    return rows


def check_array(X: Any, name: str, shape: tuple[int | None, ...]) -> Array:
    """Return a finite float64 copy of a small argument. None matches any length."""
    X = as_array(X, name)
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    if len(shape) != X.ndim or not all(
        found > 0 if wanted is None else found == wanted
        for wanted, found in zip(shape, X.shape, strict=True)
    ):
        expected = str(shape).replace("None", "n")
        raise ValueError(f"{name} must have shape {expected}, got {X.shape}.")
    X = np.array(as_real(X[..., None], name, remedy="Convert it.")[..., 0], dtype=float)
    if not np.isfinite(X).all():
        raise ValueError(f"{name} contains NaN or infinity; it must be finite.")
    return X


def check_basis(basis: Any, n_features: int) -> Array:
    """Return directions, one in each row."""
    basis = check_array(basis, "basis", (None, n_features))
    if not basis.any(axis=1).all():
        raise ValueError("basis has a row of zeros, which is no direction. Drop it.")
    return basis


def check_weights(weights: Any, n: int, name: str) -> Array:
    """Return one non-negative weight for each of `n` tuples."""
    if weights is None:
        return np.ones(n)
    weights = check_array(weights, name, (n,))
    if weights.min() < 0:
        first = np.argmax(weights < 0)
        raise ValueError(
            f"{name} must not be negative, but {name}[{first}] is {weights[first]}."
        )
    if not weights.any():
        raise ValueError(f"{name} is all zero, which leaves nothing to learn from.")
    return weights
