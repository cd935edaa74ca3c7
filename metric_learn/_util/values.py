"""Turn array-likes into real, finite arrays, without copying those that are."""

from typing import Any

import numpy as np
from scipy import sparse

from .._numerics.arrays import Array, is_dask
from .._numerics.rows import Rows
from .messages import brief

#: The most features for which a dense square matrix is built (800 MB).
MAX_DENSE_FEATURES = 10_000
# Squares of squares must stay within float64.
_MAX_MAGNITUDE = 1e70

_ENCODE = "Drop or encode what is not a number, e.g. with a ColumnTransformer."


def is_frame(X: object) -> bool:
    """Tell whether `X` is a DataFrame, of any library."""
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def as_array(X: Any, name: str) -> Any:
    """Return a NumPy, CSR or Dask array of any type, if `X` has a regular shape."""
    if sparse.issparse(X):
        return X.tocsr()
    if is_dask(X):
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        return X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    if hasattr(X, "to_dask_array"):
        raise TypeError(f"{name} is a Dask DataFrame. Pass {name}.to_dask_array().")
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked values. Impute or drop them.")
    if is_frame(X):
        return _frame_values(X, name)
    try:
        return np.asarray(X)
    except ValueError as error:
        raise ValueError(
            f"{name} is ragged: its rows differ in length. Every tuple must have the "
            "same size, and every point the same number of features."
        ) from error


def _frame_values(frame: Any, name: str) -> Array:
    plain = all(getattr(t, "kind", "O") in "biuf" for t in frame.dtypes)
    if plain and (values := np.asarray(frame)).dtype != object:
        return values
    # Column by column, since a joint conversion would turn dates into numbers.
    columns = frame.items() if hasattr(frame, "items") else frame.to_dict().items()
    arrays = [np.asarray(column) for _, column in columns]
    if all(array.dtype.kind in "biuf" for array in arrays):
        return np.column_stack(arrays)
    return np.column_stack([_as_objects(array) for array in arrays])


def _as_objects(column: Array) -> Array:
    return (column.astype(str) if column.dtype.kind in "mM" else column).astype(object)


def is_missing(value: Any) -> bool:
    """Tell whether a single value is None, NaN or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA refuses to be true or false
        return True


def as_real(X: Any, name: str, columns: Any = None) -> Any:
    """Return an array of a real type. `columns` names its columns in errors."""
    if X.dtype.kind in "biuf":
        return X
    if X.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported: {name} has type {X.dtype}. Use the real "
            "and imaginary parts as separate features."
        )
    if X.dtype != object or is_dask(X):
        raise ValueError(f"{name} must hold numbers, but has type {X.dtype}. {_ENCODE}")
    values = np.empty(X.shape)
    for j in range(X.shape[-1]):
        values[..., j] = _column_as_real(X[..., j], f"{name}{_in_column(j, columns)}")
    return values


def _column_as_real(column: Array, where: str) -> Array:
    flat = column.ravel()
    for kind, value in dict(zip(map(type, flat), flat, strict=True)).items():
        if issubclass(kind, (list, tuple, np.ndarray)):
            raise ValueError(f"{where} is ragged or nested. Stack it into one array.")
        if issubclass(kind, (str, bytes, complex)) or hasattr(value, "isoformat"):
            raise ValueError(
                f"{where} holds {brief(value)}, not a real number. {_ENCODE}"
            )
        if is_missing(value) and not issubclass(kind, float):
            flat = np.where([type(v) is kind for v in flat], np.nan, flat)
    try:
        return flat.astype(float).reshape(column.shape)
    except TypeError as error:
        raise TypeError(f"{where} is not numeric: {error}") from error


def _in_column(position: int, columns: Any) -> str:
    return f" (column {position if columns is None else list(columns)[position]!r})"


def check_block(block: Any, name: str, columns: Any = None) -> Any:
    """Raise an error that names the column if a value is not finite."""
    values = block.data if sparse.issparse(block) else block
    if values.dtype.kind != "f" or not values.size:
        return block
    if -_MAX_MAGNITUDE < float(values.min()) <= float(values.max()) < _MAX_MAGNITUDE:
        return block
    first = np.argmin(np.abs(values.ravel(), dtype=float) < _MAX_MAGNITUDE)
    value = values.flat[first]
    column = block.indices[first] if sparse.issparse(block) else first % block.shape[-1]
    where = f"{name}{_in_column(int(column), columns)}"
    if np.isnan(value):
        raise ValueError(
            f"Input {where} contains NaN. Drop those rows, or impute the missing "
            "values, e.g. with sklearn.impute.SimpleImputer."
        )
    found = "infinity" if np.isinf(value) else f"a value as large as {value:.0e}"
    raise ValueError(f"Input {where} contains {found}. Remove or rescale it.")


def check_finite(rows: Rows, name: str, columns: Any = None) -> Rows:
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
    X = np.array(as_real(X[..., None], name)[..., 0], dtype=float)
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


def check_width(n_features: int, owner: str) -> None:
    """Refuse, before allocating it, a dense square matrix that is too large."""
    if n_features > MAX_DENSE_FEATURES:
        raise ValueError(
            f"{owner} needs a dense {n_features:,} x {n_features:,} matrix, and its "
            f"limit is {MAX_DENSE_FEATURES:,} features. Reduce them first with PCA or "
            "TruncatedSVD, set n_components on NCA, MLKR or LMNN, or use HDSL or "
            "SchultzJoachims, which have no such limit."
        )
