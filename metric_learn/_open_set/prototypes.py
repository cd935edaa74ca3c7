"""The mean of each enrolled class, in blocks, so that a change copies only its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._numerics.arrays import Array, group_sums, slices
from .._numerics.threads import parallel_each
from .embedding import Kind, score_table

#: The classes in a block, and the queries that are scored against one at once.
_BLOCK, _QUERIES = 1024, 256


@dataclass(frozen=True)
class Prototypes:
    """The means of classes, and their `counts` of examples, each in a numbered *slot*.

    A slot whose count is 0 is free.
    """

    kind: Kind
    blocks: list[Array]
    counts: Array

    @classmethod
    def empty(cls, kind: Kind) -> Prototypes:
        """Return them before any class is enrolled."""
        return cls(kind, [], np.zeros(0, np.intp))

    def free_slots(self, n: int) -> Array:
        """Return the slots that `n` new classes would take."""
        beyond = len(self.counts) + np.arange(n)
        return np.r_[np.flatnonzero(self.counts == 0), beyond][:n]

    def means(self, slots: Array) -> Array:
        """Return the means in some slots."""
        return np.array([self.blocks[slot // _BLOCK][slot % _BLOCK] for slot in slots])

    def with_examples(self, examples: Array, slots: Array) -> Prototypes:
        """Add each example to the mean in its slot."""
        changed, places, added = np.unique(
            slots, return_inverse=True, return_counts=True
        )
        sums, blocks = group_sums(examples, places, len(changed)), list(self.blocks)
        counts = np.pad(self.counts, (0, max(changed[-1] + 1 - len(self.counts), 0)))
        counts[changed] += added
        for number in np.unique(changed // _BLOCK):
            block = np.zeros(
                (min(len(counts) - number * _BLOCK, _BLOCK), sums.shape[1])
            )
            if number < len(blocks):
                block[: len(blocks[number])] = blocks[number]
            part = slice(
                *changed.searchsorted([number * _BLOCK, (number + 1) * _BLOCK])
            )
            rows = changed[part] % _BLOCK
            excess = sums[part] - added[part, None] * block[rows]
            block[rows] += excess / counts[changed[part], None]
            blocks[number : number + 1] = [block]
        return replace(self, blocks=blocks, counts=counts)

    def without(self, slots: Array) -> Prototypes:
        """Free some slots, and erase their means."""
        blocks, counts = list(self.blocks), self.counts.copy()
        counts[slots] = 0
        for number in np.unique(slots // _BLOCK):
            in_use = counts[number * _BLOCK : (number + 1) * _BLOCK] > 0
            blocks[number] = blocks[number] * in_use[:, None]
        return replace(self, blocks=blocks, counts=counts)

    def _tables(self, queries: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the slots in use and the scores against them, a block at a time."""
        for number, block in enumerate(self.blocks):
            rows = np.flatnonzero(self.counts[number * _BLOCK :][:_BLOCK])
            if len(rows):
                means = block if len(rows) == len(block) else block[rows]
                yield number * _BLOCK + rows, score_table(self.kind, queries, means)

    def table(self, queries: Array) -> Array:
        """Score every query against every slot."""
        table = np.full((len(queries), len(self.counts)), -np.inf)
        for slots, scores in self._tables(queries):
            table[:, slots] = scores
        return table

    def best(self, queries: Array, own: Array | None = None) -> tuple[Array, Array]:
        """Return each query's best score and its slot, passing over its `own`."""
        best, winners = np.full(len(queries), -np.inf), np.full(len(queries), -1)

        def search(rows: slice) -> None:
            for slots, scores in self._tables(queries[rows]):
                if own is not None:
                    scores[own[rows, None] == slots] = -np.inf
                top = scores.max(axis=1)
                is_better = top > best[rows]
                winners[rows][is_better] = slots[scores.argmax(axis=1)][is_better]
                best[rows][is_better] = top[is_better]

        parallel_each(search, slices(len(queries), _QUERIES))
        return best, winners
