"""Pack each record into one sparse row, so that the shared layers can handle records.

The row is cut into *views* of ``2 ** BITS`` columns. The first holds the numbers and
the vectors, and the second marks the words that have weights. Each further one is a
TF-IDF vector of unit length, for one analyser and one text column; those of all the
text come first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy import sparse

from .._data.blocks import total
from .._numerics.arrays import Array, slices, squared_norms, unit_length
from .fields import Fields, as_category, as_numbers, as_text, as_vectors
from .table import Table, n_records, take
from .tokens import ANALYSERS, BITS, count_tokens, hashes, words

#: The first view of text.
FIRST_TEXT = 2
#: The records that are encoded at once, and those on which frequencies are counted.
_BLOCK, _COUNTED = 10_000, 50_000
#: A word gets weights if this many of the training records have it.
_LEAST_RECORDS, _MOST_WORDS = 3, 20_000


def _named(fields: Fields, *kinds: str) -> list[Hashable]:
    return [name for name, kind in fields.items() if kind in kinds]


def _texts(fields: Fields, table: Table) -> list[list[str]]:
    readers = {"text": as_text, "category": as_category}
    return [
        list(map(readers[kind], table[name]))
        for name, kind in fields.items()
        if kind == "text" or kind == "category"
    ]


def _blocks(table: Table) -> Iterator[Table]:
    n = n_records(table)
    return (take(table, np.arange(n)[part]) for part in slices(n, _BLOCK))


def mapped(V: Array, L: Array, mean: Array) -> Array:
    """Apply a learned map to vectors. One that is missing stays zero."""
    return unit_length((V - mean) @ L.T)[0] * (squared_norms(V) > 0)[:, None]


def look_up(keys: Array, wanted: Array) -> Array:
    """Return the place of each wanted value among the sorted keys, or -1."""
    places = keys.searchsorted(wanted)
    return np.where(np.r_[keys, -1][places] == wanted, places, -1)


def _frequencies(fields: Fields, table: Table) -> list[Array]:
    """Return for each analyser its hashes, above how many records have each."""
    counts = np.zeros((len(ANALYSERS), 2**BITS), np.int32)
    for block in _blocks(table):
        for row, parts in zip(
            counts, zip(*count_tokens(_texts(fields, block)), strict=True), strict=True
        ):
            row += np.bincount(total(parts).indices, minlength=2**BITS).astype(np.int32)
    return [np.array([row.nonzero()[0], row[row > 0]], np.int32) for row in counts]


def _common_words(fields: Fields, table: Table) -> Array:
    """Return the words that can be given weights, in the order of their hashes."""
    records = zip(*_texts(fields, table), strict=True)
    counts = Counter(
        w for texts in records for w in sorted(set(words(" ".join(texts))))
    )
    names = [w for w, n in counts.most_common(_MOST_WORDS) if n >= _LEAST_RECORDS]
    return np.array(names, object)[np.unique(hashes(names), return_index=True)[1]]


@dataclass(frozen=True)
class Encoder:
    """What turns records into rows.

    `spreads` has the usual difference in each column of numbers or dates. `maps` has
    for each column of vectors a learned map and the mean that it starts from.
    """

    fields: Fields
    n_counted: int
    frequencies: list[Array]
    words: Array
    word_hashes: Array
    spreads: Array
    maps: list[tuple[Array, Array]]

    @classmethod
    def of(cls, fields: Fields, table: Table, trained: Array) -> Encoder:
        """Measure a table, of which the `trained` rows are in pairs."""
        step = ceil(n_records(table) / _COUNTED)
        some = take(table, np.arange(0, n_records(table), step))
        has_text = bool(_named(fields, "text", "category"))
        frequencies = _frequencies(fields, some) if has_text else []
        common = _common_words(fields, take(table, trained))
        spreads = []
        for name, kind in fields.items():
            if kind == "number" or kind == "date":
                values = as_numbers(some[name], kind, name)
                values = values[~np.isnan(values)]
                distances = (
                    np.abs(values - np.median(values)) if len(values) else values
                )
                spreads.append(
                    np.median(distances[distances > 0]) if distances.any() else 1
                )
        widths = [
            as_vectors(some[name], name).shape[1] for name in _named(fields, "vector")
        ]
        maps = [(np.eye(width), np.zeros(width)) for width in widths]
        return cls(
            fields,
            n_records(some),
            frequencies,
            common,
            hashes(common),
            np.array(spreads),
            maps,
        )

    @property
    def n_texts(self) -> int:
        """The number of views of text."""
        n = len(_named(self.fields, "text", "category"))
        return len(ANALYSERS) * (n + (n > 1))

    @property
    def n_dense(self) -> int:
        """The number of columns in use in the first view."""
        return 3 * len(self.spreads) + 2 * sum(len(mean) for _, mean in self.maps)

    def vectors(self, table: Table) -> list[Array]:
        """Return the columns of vectors, at unit length."""
        names = _named(self.fields, "vector")
        return [
            as_vectors(table[name], name, len(mean))
            for name, (_, mean) in zip(names, self.maps, strict=True)
        ]

    def _dense(self, table: Table) -> Array:
        columns: list[Array] = [np.zeros((n_records(table), 0))]
        for name, kind in self.fields.items():
            if kind == "number" or kind == "date":
                found = as_numbers(table[name], kind, name)
                # In two parts, since the row is of float32.
                values = np.nan_to_num(found)
                rounded = values.astype(np.float32)
                columns.append(np.c_[rounded, values - rounded, ~np.isnan(found)])
        for V, (L, mean) in zip(self.vectors(table), self.maps, strict=True):
            columns += [V, mapped(V, L, mean)]
        return np.hstack(columns).astype(np.float32)

    def _tf_idf(self, counts: sparse.csr_array, analyser: int) -> sparse.csr_array:
        keys, frequencies = self.frequencies[analyser]
        found = np.r_[frequencies, 0][look_up(keys, counts.indices)]
        weights = counts.copy()
        weights.data = (1 + np.log(counts.data)) * (
            1 + np.log((1 + self.n_counted) / (1 + found))
        )
        weights.data /= np.repeat(
            np.sqrt(squared_norms(weights)), np.diff(weights.indptr)
        )
        return weights.astype(np.float32)

    def _encode_block(self, table: Table) -> sparse.csr_array:
        shape = n_records(table), 2**BITS
        views = [
            sparse.csr_array(self._dense(table)),
            sparse.csr_array(shape, dtype=np.float32),
        ]
        views[0].resize(shape)
        if self.n_texts:
            columns = count_tokens(_texts(self.fields, table))
            if len(columns) > 1:
                columns.insert(
                    0, [total(parts) for parts in zip(*columns, strict=True)]
                )
            views += [
                self._tf_idf(c, i) for column in columns for i, c in enumerate(column)
            ]
            present = columns[0][0].tocoo()
            places = look_up(self.word_hashes, present.col)
            entries = present.row[places >= 0], places[places >= 0]
            views[1] = sparse.csr_array(
                (np.ones(len(entries[0]), np.float32), entries), shape
            )
        packed = sparse.csr_array(sparse.hstack(views, format="csr"))
        packed.sort_indices()
        return packed

    def encode(self, table: Table) -> sparse.csr_array:
        """Return a row for each record."""
        blocks = [self._encode_block(block) for block in _blocks(table)]
        return sparse.csr_array(sparse.vstack(blocks, format="csr"))
