"""Why two searches, and two forms of LMNN's loss, are kept apart."""

from functools import partial

import numpy as np

from metric_learn._data.rows import Rows
from metric_learn._neighborhood.hinge import embedding_loss, local_loss
from metric_learn._neighborhood.margins import target_neighbors
from metric_learn._numerics.geometry import Euclidean
from metric_learn._numerics.threads import threaded
from metric_learn._search.brute import nearest_rows, pop_smallest
from metric_learn._search.exact import nearest

from .data import standard
from .measure import best_time
from .results import write_table


def contests():
    """Yield a job, the code that does it, and the code that could replace that."""
    X, _, y, _ = standard("letter")
    for job, n, m, k in [
        ("judging a start", 400, 2048, 10),
        ("a round of k-means", 5000, 26, 1),
    ]:
        exact = partial(nearest, Euclidean(16), Rows(X[:n]), Rows(X[-m:]), k)
        yield job, partial(nearest_rows, X[:n], X[-m:], k), "the exact search", exact

    tile = X[:256] @ X[:256].T

    def partition():
        found = np.argpartition(tile, 2)[:, :3]
        order = np.take_along_axis(tile, found, axis=1).argsort()
        return np.take_along_axis(found, order, axis=1)

    job = "three targets, in order"
    yield job, lambda: pop_smallest(tile.copy(), 3), "argpartition", partition

    order = np.argsort(y[:256])
    W, codes = X[order].astype(np.float32), y[order]

    def sparse():
        return embedding_loss(codes, target_neighbors(W, codes, 3), 0.5, W)

    dense = partial(local_loss, W, W, codes, 3, 0.5)
    yield "LMNN's loss on a local batch", dense, "listed impostors", sparse


@threaded
def main():
    rows = []
    for job, kept, name, other in contests():
        times = [[best_time(call) for call in (kept, other)] for _ in range(9)]
        ours, theirs = np.median(times, axis=0)
        rows.append([job, f"{1000 * ours:.2g}", name, f"{theirs / ours:.1f}"])
    header = ["job", "ms", "alternative", "times slower"]
    write_table("kernels", header, rows, "python -m bench.kernels")


if __name__ == "__main__":
    main()
