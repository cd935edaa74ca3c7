"""From validated rows to the coordinates of a fit, and the point that it starts at."""

from numpy.random import Generator

from .._data.classes import Classes
from .._data.labelled import Labelled
from .._data.sampling import canonical_classes, canonical_order
from .._fitting.solver import Solver
from .._numerics.arrays import Array
from .._util.limits import check_width
from .._util.matrices import check_init
from .coordinates import Coordinates
from .init import choose_start
from .problem import NeighborhoodProblem

#: The fewest points from which a start is chosen, however small the batches.
_START_SAMPLE = 256
_IN_MEMORY = (
    "Reduce them first with PCA or TruncatedSVD. Or, with fewer rows than features, "
    "set n_components and call fit with solver='lbfgs' on an array in memory."
)


def read_sorted(data: Labelled) -> tuple[Array, Array]:
    """Return all the points and targets in a canonical order.

    With one order of summation, shuffled rows give the very same model.
    """
    X = data.points.read()
    if data.has_classes:
        order, y = canonical_classes(X, data.target)
        return X[order], y
    order = canonical_order(X, data.target)
    return X[order], data.target[order]


def load_sorted(
    problem: NeighborhoodProblem, data: Labelled, solver: Solver
) -> tuple[Coordinates, Array, Array]:
    """Return the coordinates, and all the points and targets in a canonical order."""
    X, y = read_sorted(data)
    return make_coordinates(problem, X, y, solver, len(X), span=True), X, y


def starting_point(coordinates: Coordinates, earlier: Array | None) -> Array:
    """Return the solver's start: the `earlier` components, if there are any."""
    if earlier is None:
        return coordinates.start
    if len(earlier) != len(coordinates.mix):
        raise ValueError(
            f"The model to go on from has {len(earlier)} components, but "
            f"n_components now asks for {len(coordinates.mix)}. Start from a clone."
        )
    return coordinates.parameters(earlier)


def make_coordinates(
    problem: NeighborhoodProblem,
    X: Array,
    y: Array,
    solver: Solver,
    n_rows: float,
    *,
    span: bool,
) -> Coordinates:
    """Make the coordinates for `n_rows` points from those given, sorted by class."""
    init, n_components = check_init(problem.init, problem.n_components, X.shape[1])
    if not span:
        check_width(X.shape[1], f"{solver.name} on batches", _IN_MEMORY)
    elif max(n_components, min(X.shape)) == X.shape[1]:
        check_width(X.shape[1], solver.name, _IN_MEMORY)
    # The penalty is stiffest where the data has least variance.
    damping = problem.shrinkage.damping(n_rows)
    if not span:  # and a sample underrates the least variances
        damping += X.shape[1] / len(X)
    start = choose_start(X, y, init, n_components, solver.rng(), span=span)
    return Coordinates.around(start, damping)


def sampled_coordinates(
    problem: NeighborhoodProblem,
    data: Labelled,
    groups: Classes,
    solver: Solver,
    rng: Generator,
    n_rows: float,
) -> Coordinates:
    rows = groups.draw_batch(max(solver.batching.size, _START_SAMPLE), rng)
    X, y = data.points.select(rows).read(), data.target[rows]
    return make_coordinates(problem, X, y, solver, n_rows, span=False)
