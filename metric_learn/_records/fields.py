"""The kinds of column, and the values of each kind in one standard form."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping
from datetime import date, datetime, timezone
from decimal import Decimal
from math import ceil
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from .._numerics.arrays import Array, unit_length
from .._util.messages import brief, warn
from .._util.values import is_missing
from .table import Table, n_records

Kind: TypeAlias = Literal["text", "category", "number", "date", "vector"]
Fields: TypeAlias = dict[Hashable, Kind | None]

#: A column is of numbers, or of dates, if this share of some of its values reads so.
_READABLE, _SAMPLE = 0.8, 1000
#: An identifier's values are distinct in each of two tables, and few matches agree.
_DISTINCT, _AGREEING = 0.45, 0.05
#: Up to 15 digits, which float64 holds, perhaps with a currency and thousands.
_NUMBER = re.compile(
    r"[$€£¥]? ?([-+]?(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d+)?) ?[$€£%]?"
)


def _is_vector(value: Any) -> bool:
    return isinstance(value, (list, tuple, np.ndarray))


def as_text(value: Any) -> str:
    """Return a value without its case, its accents and its spacing; '' if missing."""
    if _is_vector(value):
        return " ".join(map(as_text, value))
    if is_missing(value):
        return ""
    if isinstance(value, (float, np.floating)) and float(value).is_integer():
        value = int(value)
    text = str(value)
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", text)
    return " ".join(text.casefold().split())


def _as_number(value: Any) -> float | None:
    if isinstance(value, (Real, Decimal)) and not isinstance(value, bool):
        return float(value) if abs(float(value)) < 1e30 else None
    found = _NUMBER.fullmatch(as_text(value))
    return float(found[1].replace(",", "")) if found else None


def _as_seconds(value: Any) -> float | None:
    if not isinstance(value, date):
        try:
            value = datetime.fromisoformat(
                as_text(value).upper().replace("Z", "+00:00")
            )
        except ValueError:
            return None
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    return (value if value.tzinfo else value.replace(tzinfo=timezone.utc)).timestamp()


_READERS: dict[Kind, Callable[[Any], float | None]] = {
    "number": _as_number,
    "date": _as_seconds,
}


def as_category(value: Any) -> str:
    """Return a value as one word, in which 2134 and '02134' are the same."""
    number = _as_number(value)
    return as_text(value if number is None else number).replace(" ", "_")


def _is_present(value: Any) -> bool:
    if _is_vector(value) or isinstance(value, str):
        return len(value.strip() if isinstance(value, str) else value) > 0
    return not is_missing(value)


def as_numbers(values: Array, kind: Kind, name: Hashable) -> Array:
    """Return numbers, or dates as seconds; NaN where there is none."""
    found = [_READERS[kind](v) if _is_present(v) else np.nan for v in values]
    unread = [v for v, number in zip(values, found, strict=True) if number is None]
    if unread:
        warn(
            f"Column {name!r} is compared as a {kind}, but {len(unread)} of its values "
            f"are none, such as {brief(unread[0])}. They count as missing. Convert "
            f"them, or set fields={{{name!r}: 'text'}}."
        )
    return np.array(found, float)


def as_vectors(values: Array, name: Hashable, width: int | None = None) -> Array:
    """Return vectors of unit length; of zeros where there is none."""
    rows = np.flatnonzero([_is_present(value) for value in values])
    width = width or (np.size(values[rows[0]]) if len(rows) else 1)
    vectors = np.zeros((len(values), width))
    try:
        vectors[rows] = np.array(values[rows].tolist(), float).reshape(len(rows), width)
    except (TypeError, ValueError):
        raise ValueError(
            f"Column {name!r} must hold vectors of {width} numbers each. See fields."
        ) from None
    if not np.isfinite(vectors).all():
        raise ValueError(f"Column {name!r} has a vector that holds NaN or infinity.")
    return unit_length(vectors)[0]


def _is_identifier(values: Array, matches: Array) -> bool:
    """Tell whether these number the rows, or are codes that no match shares."""
    texts = np.array([as_text(value) for value in values], object)
    if len(set(texts)) < _DISTINCT * len(texts) or not all(texts):
        return False
    if np.mean(np.equal(*texts[matches.T])) > _AGREEING:
        return False
    if all(text.isdecimal() for text in texts):
        return np.ptp(np.array(texts, float)) < 2 * len(texts)
    codes = all(" " not in text and re.search(r"\d", text) for text in texts)
    return codes and _as_number(texts[0]) is None and _as_seconds(texts[0]) is None


def _inferred(values: Array) -> Kind | None:
    present = [value for value in values if _is_present(value)]
    if not present:
        return None
    some = present[:: ceil(len(present) / _SAMPLE)]
    if _is_vector(some[0]):
        return "text" if isinstance(some[0][0], str) else "vector"
    if all(isinstance(value, (bool, np.bool_)) for value in some):
        return "category"
    for kind, read in _READERS.items():
        if np.mean([read(value) is not None for value in some]) >= _READABLE:
            return kind
    return "text"


def infer_fields(
    table: Table, given: Mapping[Any, Any] | None, matches: Array
) -> Fields:
    """Return each column's kind, or None if it is not compared."""
    given = given or {}
    absent = [name for name in given if name not in table]
    if absent:
        raise ValueError(
            f"fields names {brief(absent)}, but the columns are {brief(list(table))}."
        )
    fields = {
        name: given[name] if name in given else _inferred(values)
        for name, values in table.items()
    }
    identifiers = [
        name
        for name, kind in fields.items()
        if name not in given
        and kind in ("text", "number")
        and _is_identifier(table[name], matches)
    ]
    if len(identifiers) < sum(kind is not None for kind in fields.values()):
        fields.update(dict.fromkeys(identifiers))
    if not any(fields.values()):
        raise ValueError(
            f"No column of the {n_records(table)} records has values to compare."
        )
    return fields
