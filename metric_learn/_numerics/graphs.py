"""Undirected graphs, given as an array of edges."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from .arrays import Array


def adjacency(edges: Array, n: int) -> sparse.csr_array:
    """Return the symmetric matrix that counts the edges between `n` nodes."""
    # SciPy 1.11 searches only graphs with 32-bit indices.
    ends = np.vstack([edges, edges[:, ::-1]]).T.astype(np.int32)
    return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (n, n))


def components(edges: Array, n: int) -> Array:
    """Return for each of `n` nodes the number of the group that edges join it to."""
    return connected_components(adjacency(edges, n), directed=False)[1].astype(np.intp)


def shortest_chain(edges: Array, n: int, first: int, last: int) -> list[int]:
    """Return the fewest nodes that lead from `first` to `last`, which are joined."""
    _, toward_last = breadth_first_order(adjacency(edges, n), last)
    chain = [first]
    while chain[-1] != last:
        chain.append(int(toward_last[chain[-1]]))
    return chain
