"""A data set cut into blocks, which are worked on wherever they live."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .._numerics.arrays import Array, Objective, slices
from .._numerics.threads import parallel_map

#: Blocks are kept in this process's memory up to this size, and reread above it.
CACHE_BYTES = 2**27


def add(first: Any, second: Any) -> Any:
    """Add two results, member by member if they are tuples."""
    if isinstance(first, tuple):
        return tuple(map(add, first, second))
    return first + second


def total(results: Iterable[Any]) -> Any:
    """Sum results in order, so that the number of threads changes nothing."""
    return reduce(add, results)


def _apply(func: Callable[..., Any], args: tuple, block: Any) -> Any:
    return func(block, *args)


def _apply_to_loaded(func: Callable[..., Any], args: tuple, load: Callable) -> Any:
    return func(load(), *args)


def _identity(block: Any) -> Any:
    return block


def _combine(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    return reduce(combine, results)


@dataclass(frozen=True)
class LocalBlocks:
    """Blocks that this process reads on demand and handles on threads."""

    loaders: Sequence[Callable[[], Any]]
    lengths: Sequence[int]
    nbytes: int
    thread_safe: bool = True

    def __iter__(self) -> Iterator[Any]:
        run = parallel_map if self.thread_safe else map
        return run(lambda load: load(), self.loaders)

    def map(self, func: Callable[..., Any], *args: Any) -> LocalBlocks:
        """Lazily replace each block with ``func(block, *args)``."""
        loaders = [partial(_apply_to_loaded, func, args, old) for old in self.loaders]
        return replace(self, loaders=loaders)

    def persist(self) -> LocalBlocks:
        """Keep the blocks for repeated use, if there is room."""
        if self.nbytes > CACHE_BYTES:
            return self
        loaders = [partial(_identity, block) for block in self]
        return replace(self, loaders=loaders, thread_safe=True)

    def reduce(self, combine: Callable[[Any, Any], Any] = add) -> Any:
        """Combine the blocks, in order."""
        return reduce(combine, self)

    def stack(self, shape: tuple[int, ...] = (), dtype: DTypeLike = float) -> Array:
        """Concatenate blocks whose rows have the given shape."""
        out = np.empty((sum(self.lengths), *shape), dtype)
        start = 0
        for block in self:
            out[start : start + len(block)] = block
            start += len(block)
        return out


@dataclass(frozen=True)
class DaskBlocks:
    """The same operations on delayed blocks; only their results travel."""

    parts: Sequence[Any]
    lengths: Sequence[int]
    nbytes: int

    def map(self, func: Callable[..., Any], *args: Any) -> DaskBlocks:
        """Lazily replace each block with ``func(block, *args)``."""
        from dask import delayed

        # A partial is opaque to Dask, which would take other containers apart.
        task = delayed(partial(_apply, func, args), pure=False)
        return replace(self, parts=[task(part) for part in self.parts])

    def persist(self) -> DaskBlocks:
        """Keep the blocks on the cluster, or here if there is none and they fit."""
        import dask

        client = getattr(dask.base.get_scheduler(), "__self__", None)
        if self.nbytes > CACHE_BYTES and not hasattr(client, "scheduler_info"):
            return self
        return replace(self, parts=dask.persist(*self.parts))

    def reduce(self, combine: Callable[[Any, Any], Any] = add) -> Any:
        """Combine the blocks in a fixed tree, so that scheduling changes nothing."""
        from dask import delayed

        merge = delayed(partial(_combine, combine), pure=False)
        parts = self.parts
        while len(parts) > 1:
            parts = [merge(*parts[group]) for group in slices(len(parts), 16)]
        return parts[0].compute()

    def stack(self, shape: tuple[int, ...] = (), dtype: DTypeLike = float) -> Any:
        """Concatenate blocks whose rows have the given shape, as a Dask array."""
        import dask.array as da

        parts = self.map(np.asarray, dtype).parts
        return da.concatenate(
            [
                da.from_delayed(part, (length, *shape), dtype=dtype)
                for part, length in zip(parts, self.lengths, strict=True)
            ]
        )


Blocks: TypeAlias = LocalBlocks | DaskBlocks


def _evaluate(objective: Callable[[Array], Any], parameters: Array) -> Any:
    return objective(parameters)


def sum_objectives(objectives: Blocks, parameters: Array) -> Any:
    """Sum loss and gradient over blocks, each of which is an objective."""
    return objectives.map(_evaluate, parameters).reduce()


def penalised(loss: Objective, penalty: Objective, weight: float = 1.0) -> Objective:
    """Return the objective ``weight * loss + penalty``."""

    def objective(parameters: Array) -> tuple[float, Array]:
        (value, gradient), (extra, slope) = loss(parameters), penalty(parameters)
        return weight * value + extra, weight * gradient + slope

    return objective
