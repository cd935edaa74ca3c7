"""The encoder of raw tables. Importing this module needs the extra ``tables``."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import skrub
from sklearn.utils.validation import check_is_fitted

from ._numerics.arrays import Array
from ._util.frames import is_frame
from ._util.messages import brief, warn

__all__ = ["TableVectorizer"]

#: Values this many times farther from 0 than from each other lose too much to float32.
_FAR = 1000


def _plain_column(column: nw.Series, kind: str | None) -> nw.Series:
    """Convert the types that skrub cannot read, given the column's `kind` in fit."""
    dtype, is_pandas = column.dtype, column.implementation.is_pandas()
    if not is_pandas and column.null_count() == len(column):
        return column.cast(nw.Datetime() if kind == "datetime" else nw.String())
    is_arrow = is_pandas and isinstance(column.to_native().dtype, pd.ArrowDtype)
    if is_arrow and dtype in (nw.Date, nw.Datetime):
        native = column.to_native()
        dates = native.array.__arrow_array__().to_pandas(date_as_object=False)
        return nw.from_native(dates.set_axis(native.index), series_only=True)
    return column


def _plain_frame(X: Any, kinds: dict[str, str]) -> Any:
    """Return a frame that skrub can read; what is no table is left for it to refuse."""
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return pd.DataFrame(X).rename(columns=str)
    if not is_frame(X) or len(set(X.columns)) < X.shape[1]:
        return X
    frame = nw.from_native(X, eager_only=True)
    changed = [
        plain.alias(column.name)
        for column in frame.iter_columns()
        if (plain := _plain_column(column, kinds.get(column.name))) is not column
    ]
    return frame.with_columns(*changed).to_native() if changed else X


def _columns(X: Any, names: Any) -> dict[str, nw.Series]:
    """Return the columns of a frame under the names that skrub gave them."""
    if not is_frame(X) or len(set(X.columns)) < X.shape[1]:
        return {}
    columns = nw.from_native(X, eager_only=True).iter_columns()
    return dict(zip(names, columns, strict=True))


def _exact_values(name: str, column: nw.Series) -> tuple[str, Array | None]:
    """Return a column's numbers or seconds in float64, and their name in the output."""
    if column.dtype in (nw.Date, nw.Datetime):
        micro = column.cast(nw.Datetime("us")) if column.dtype == nw.Date else column
        seconds = micro.dt.timestamp("us").cast(nw.Float64).to_numpy() / 1e6
        return f"{name}_total_seconds", seconds.astype(float)
    if column.dtype.is_numeric():
        return name, column.cast(nw.Float64).to_numpy().astype(float)
    return name, None


def _origins(columns: dict[str, nw.Series], output: nw.DataFrame) -> dict[str, float]:
    """Return a median for each output that is a column too far from 0 for float32."""
    origins = {}
    for name, column in columns.items():
        name, values = _exact_values(name, column)
        if values is None or name not in output.columns or np.isnan(values).all():
            continue
        origin = float(np.nanmedian(values))
        is_far = abs(origin) > _FAR * np.nanmean(np.abs(values - origin)) > 0
        if is_far and np.allclose(output[name].to_numpy(), values, equal_nan=True):
            origins[name] = origin
    return origins


def _from_origins(
    origins: dict[str, float], columns: dict[str, nw.Series], output: nw.DataFrame
) -> nw.DataFrame:
    exact = dict(_exact_values(*item) for item in columns.items()) if origins else {}
    for name, origin in origins.items():
        values = exact.get(name)
        if values is None:  # it came as text this time
            values = output[name].to_numpy().astype(float)
        near = (values - origin).astype(np.float32)
        shifted = nw.new_series(name, near, backend=output.implementation)
        output = output.with_columns(shifted)
    return output


def _warn_of_unread(name: str, kind: str, column: nw.Series, output: Array) -> None:
    """Name the values that became missing, unless that is what they spell."""
    lost = np.isnan(output).any(axis=1) & ~column.is_null().to_numpy()
    if column.dtype.is_numeric() or not lost.any():
        return
    # The last word keeps the others from being parsed anew.
    words = pd.DataFrame({name: [*map(str, column.to_numpy()[lost]), "text"]})
    cleaned = skrub.Cleaner(drop_null_fraction=None).fit_transform(words)
    unread = cleaned[name].iloc[:-1].dropna().tolist()
    if unread:
        warn(
            f"Column {name!r} was {kind} in fit, but {len(unread)} of its values "
            f"cannot be read that way, such as {brief(unread[0])}. They count as "
            "missing. Convert them first."
        )


class TableVectorizer(skrub.TableVectorizer):
    """skrub's ``TableVectorizer``, made safe to measure distances after.

    It warns of values that `transform` cannot parse, and reads Arrow's dates. A column
    whose values are too large for float32, such as Unix seconds, has its median
    subtracted. The arguments and attributes are skrub's.
    """

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn how to encode each column, and encode the table.

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_columns)
            The raw table.
        y : array-like, optional
            The target, for an encoder that needs it.

        Returns
        -------
        DataFrame
            The numbers, in float32.
        """
        X = _plain_frame(X, {})
        output = nw.from_native(super().fit_transform(X, y), eager_only=True)
        columns = _columns(X, self.feature_names_in_)
        self._origins_ = _origins(columns, output)
        return _from_origins(self._origins_, columns, output).to_native()

    def transform(self, X: Any) -> Any:
        """Encode a table.

        Parameters
        ----------
        X : DataFrame of shape (n_samples, n_columns)
            The raw table.

        Returns
        -------
        DataFrame
            The numbers, in float32.
        """
        check_is_fitted(self)
        X = _plain_frame(X, self.column_to_kind_)
        output = nw.from_native(super().transform(X), eager_only=True)
        columns = _columns(X, self.feature_names_in_)
        for name, column in columns.items():
            kind = self.column_to_kind_.get(name)
            if kind in ("numeric", "datetime") and self.input_to_outputs_[name]:
                encoded = output.select(*self.input_to_outputs_[name]).to_numpy()
                _warn_of_unread(name, kind, column, encoded)
        return _from_origins(self._origins_, columns, output).to_native()
