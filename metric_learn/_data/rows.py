"""Points or tuples, as indices into data that is only ever read in blocks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._numerics.arrays import TILE_SIZE, Array, as_float, is_dask, slices
from .blocks import Blocks, DaskBlocks, LocalBlocks

#: The least rows in a block, which keep its work above that of summing a d x d result.
_LEAST_BLOCK = 512


def _unpack(block: Any, dtype: DTypeLike) -> Any:
    if block.ndim == 2:
        return as_float(block, dtype)
    return tuple(as_float(block[:, i], dtype) for i in range(block.shape[1]))


def _call_remote(
    func: Callable, aligned: list[Array], shape: tuple, dtype: DTypeLike, block: Any
) -> Any:
    return func(_unpack(block.reshape(shape), dtype), *aligned)


@dataclass(frozen=True)
class Rows:
    """The array ``data[index]``, which is never formed whole.

    `data` is a NumPy array of any real type, a memmap, a CSR array, a Dask array
    or any object with `shape` and ``data[positions]``. The rows are tuples if
    either `data` is 3D or `index` is 2D, and points otherwise. They are read in
    `dtype`, whatever type they are stored in, and clipped to the `bounds`, which are
    the least and the greatest value of each column.
    """

    data: Any
    index: Array | None = None
    dtype: DTypeLike = np.float64
    bounds: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that the formed array would have."""
        if self.index is None:
            return self.data.shape
        return self.index.shape + self.data.shape[1:]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def n_features(self) -> int:
        """The length of a point."""
        return self.data.shape[-1]

    @property
    def is_remote(self) -> bool:
        """Whether the data is a Dask array."""
        return is_dask(self.data)

    def select(self, which: Array | slice) -> Rows:
        """Pick rows by position. A 2D `which` makes tuples of points."""
        if self.index is not None:
            return replace(self, index=self.index[which])
        if not isinstance(which, slice):
            return replace(self, index=which)
        if isinstance(self.data, np.ndarray):
            return replace(self, data=self.data[which])
        return replace(self, index=np.arange(*which.indices(len(self))))

    def points(self) -> Rows:
        """Return the points of tuples, tuple after tuple."""
        if self.index is not None and self.index.ndim == 2:
            return replace(self, index=self.index.ravel())
        size, data = self.shape[1], self.data.reshape(-1, self.n_features)
        if self.index is None:
            return replace(self, data=data)
        index = size * self.index[:, None] + np.arange(size)
        return replace(self, data=data, index=index.ravel())

    def astype(self, dtype: DTypeLike) -> Rows:
        """Have the rows read in another precision. Nothing is converted yet."""
        return replace(self, dtype=dtype)

    def read(self) -> Any:
        """Form the rows: a matrix, or one for each place in a tuple."""
        if self.index is not None and self.index.ndim == 2:
            return tuple(replace(self, index=place).read() for place in self.index.T)
        block = self.data
        if self.index is not None:
            # take is faster, but would first copy an array that is not contiguous.
            plain = isinstance(block, np.ndarray) and block.flags.c_contiguous
            block = block.take(self.index, axis=0) if plain else block[self.index]
        if self.bounds is not None:
            block = block.clip(*self.bounds)
        return _unpack(block.compute() if self.is_remote else block, self.dtype)

    def map(
        self, func: Callable[..., Any], *aligned: Array, size: int | None = None
    ) -> Blocks:
        """Lazily call ``func(block, *aligned)`` on each block, as `read` forms it.

        `aligned` holds one value for each row, and is cut along with the rows.
        `size` is the number of rows in a local block; Dask's own chunks are kept.
        """
        row_size = self._row_size()
        nbytes = np.dtype(self.dtype).itemsize * row_size * len(self)
        if self.is_remote:
            return self._map_remote(func, aligned, nbytes)

        def load(rows: slice) -> Any:
            return func(self.select(rows).read(), *(a[rows] for a in aligned))

        parts = slices(len(self), size or max(_LEAST_BLOCK, TILE_SIZE // row_size))
        return LocalBlocks(
            [partial(load, rows) for rows in parts],
            [rows.stop - rows.start for rows in parts],
            nbytes,
            # A user's callable may not expect to be called from other threads.
            thread_safe=isinstance(self.data, np.ndarray) or sparse.issparse(self.data),
        )

    def _row_size(self) -> int:
        size = prod(self.shape[1:-1])
        if sparse.issparse(self.data):
            return size * (1 + 2 * self.data.nnz // self.data.shape[0])
        return size * self.n_features

    def _map_remote(
        self, func: Callable[..., Any], aligned: tuple[Array, ...], nbytes: int
    ) -> DaskBlocks:
        from dask import delayed

        array, per_row = self.data, 1
        if self.index is not None:
            per_row = self.index[0].size
            chunk = max(1, max(array.chunks[0]) // per_row) * per_row
            array = array[self.index.ravel()].rechunk({0: chunk})
        parts, lengths, start = [], [], 0
        for part, stored in zip(
            array.to_delayed().ravel(), array.chunks[0], strict=True
        ):
            length = stored // per_row
            if length:
                cut = [values[start : start + length] for values in aligned]
                shape = length, *self.shape[1:]
                task = partial(_call_remote, func, cut, shape, self.dtype)
                parts.append(delayed(task, pure=False)(part))
                lengths.append(length)
                start += length
        return DaskBlocks(parts, lengths, nbytes)
