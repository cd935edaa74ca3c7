"""Draw from class labels the tuples that the `_Supervised` learners learn from."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .._data import draws
from .._data.classes import Classes
from .._data.labelled import Labelled
from .._data.moments import centre
from .._data.rows import Rows
from .._data.tuples import STREAM_SAMPLE_SIZE, Tuples, TupleStream
from .._numerics.arrays import Array
from .._numerics.threads import threaded
from .._search.brute import class_neighbors
from .._typing import Seed
from .._util.limits import check_n_tuples
from .._util.messages import warn
from .._util.params import check_rng
from .._util.preprocessor import load
from .._util.supervision import drop_unusable
from .._util.values import check_weights
from .solver import Solver

#: By default, this many pairs of each sign for each pair of classes, up to a limit
#: beyond which more only cost time.
_CONSTRAINTS_PER_CLASS_PAIR, _MAX_CONSTRAINTS = 20, 50_000
#: By default, this many triplets for each point, within bounds set likewise.
_TRIPLETS_PER_POINT, _MIN_TRIPLETS, _MAX_TRIPLETS = 20, 2_000, 200_000


def sample_pairs(
    classes: Classes, n: int, rng: Generator, same_length: bool, quietly: bool
) -> tuple[Array, Array]:
    """Draw distinct similar and dissimilar pairs of rows."""
    if not quietly and min(classes.n_pairs) < n:
        warn(
            "Only {} similar and {} dissimilar pairs exist, fewer than "
            "n_constraints={}.".format(*classes.n_pairs, n)
        )
    if same_length:
        n = min(n, *classes.n_pairs)
    check_n_tuples(
        sum(min(n, existing) for existing in classes.n_pairs), "n_constraints"
    )
    return (
        draws.distinct_pairs(classes, n, rng, similar=True),
        draws.distinct_pairs(classes, n, rng, similar=False),
    )


def _n_wanted(classes: Classes, n_constraints: int | None) -> int:
    default = _CONSTRAINTS_PER_CLASS_PAIR * len(classes.sizes) ** 2
    return n_constraints or min(default, _MAX_CONSTRAINTS)


def usable(tuples: Tuples) -> Tuples:
    """Fetch the tuples' points, and leave out those that cannot be learned from."""
    # The user did not pick these tuples, so there is nothing to warn about.
    return drop_unusable(replace(tuples, rows=load(tuples.rows)), quietly=True)


def draw_pairs(
    data: Labelled, n_constraints: int | None, seed: Seed, least: int = 0
) -> Tuples:
    """Draw `n_constraints` similar pairs, and as many dissimilar ones.

    A default number under `least` is raised to that, but the pairs weigh no more.
    """
    classes, quietly = Classes(data.target), n_constraints is None
    n, rng = _n_wanted(classes, n_constraints), check_rng(seed)
    drawn = n_constraints or max(n, least)
    near, far = sample_pairs(classes, drawn, rng, same_length=False, quietly=quietly)
    counts = np.array([len(near), len(far)])
    weights = np.repeat(np.minimum(1, n / np.maximum(counts, 1)), counts)
    rows = data.points.select(np.vstack([near, far]))
    return usable(Tuples(rows, weights, np.repeat([True, False], counts)))


def draw_quadruplets(
    data: Labelled, n_constraints: int | None, weights: ArrayLike | None, seed: Seed
) -> Tuples:
    """Draw `n_constraints` similar pairs, each followed by a dissimilar one."""
    classes, quietly = Classes(data.target), n_constraints is None
    n, rng = _n_wanted(classes, n_constraints), check_rng(seed)
    pairs = sample_pairs(classes, n, rng, same_length=True, quietly=quietly)
    rows = data.points.select(np.hstack(pairs))
    return usable(Tuples(rows, check_weights(weights, len(rows), "weights")))


def draw_triplets(
    data: Labelled, n_triplets: int | None, seed: Seed, most: int = _MAX_TRIPLETS
) -> Tuples:
    """Draw `n_triplets` points, each with one of its own class and one of another."""
    classes = Classes(data.target)
    n = n_triplets or min(max(_TRIPLETS_PER_POINT * len(classes), _MIN_TRIPLETS), most)
    triplets = draws.random_triplets(
        classes, check_n_tuples(n, "n_triplets"), check_rng(seed)
    )
    return usable(Tuples.unweighted(data.points.select(triplets)))


def neighbor_triplets(
    points: Rows, classes: Classes, k_genuine: int, k_impostor: int
) -> Array:
    """Join each point with its nearest of the same and of other classes."""
    k_near = min(k_genuine, classes.sizes.max() - 1)
    k_far = min(k_impostor, len(classes) - 1)
    check_n_tuples(len(classes) * int(k_near) * k_far, "k_genuine times k_impostor")
    return _knn_triplets(points, classes, k_near, k_far)


def draw_chunks(
    data: Labelled, n_chunks: int | None, size: int, seed: Seed
) -> Labelled:
    """Label the points with chunks of their own class, in place of the classes."""
    chunks = draws.random_chunks(data.target, n_chunks, size, check_rng(seed))
    return Labelled(data.points, chunks)


def stream_from_labels(
    data: Labelled, size: Literal[2, 4], n_constraints: int | None, solver: Solver
) -> TupleStream | None:
    """Return pairs or quadruplets to be drawn on the fly, if the solver wants batches.

    They are never listed, so `n_constraints` only sets their total weight.
    """
    classes = Classes(data.target)
    n = _n_wanted(classes, n_constraints) * (2 if size == 2 else 1)
    if not solver.batching.applies_to(
        data.points.select(np.broadcast_to(0, (n, size)))
    ):
        return None
    rng = solver.rng()

    def draw(n: int) -> Tuples:
        if size == 4:
            quadruplets = draws.random_quadruplets(classes, n, rng)
            return Tuples.unweighted(data.points.select(quadruplets))
        pairs, similar = draws.random_pairs(classes, n, rng)
        return Tuples.unweighted(data.points.select(pairs), similar)

    return TupleStream.of(draw, n, held_out=draw(STREAM_SAMPLE_SIZE))


@threaded
def _knn_triplets(points: Rows, classes: Classes, k_near: int, k_far: int) -> Array:
    """Join each row with its nearest of the same class and of other classes."""
    _, X = centre(points.select(classes.order).read())
    near = class_neighbors(X, classes.labels, k_near, same=True)
    far = class_neighbors(X, classes.labels, k_far, same=False)
    i, j, k = np.nonzero((near >= 0)[:, :, None] & (far >= 0)[:, None, :])
    return classes.order[np.c_[i, near[i, j], far[i, k]]]
