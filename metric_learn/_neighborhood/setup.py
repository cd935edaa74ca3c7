"""From validated rows to the coordinates of a fit, and the point that it starts at."""

from .._data.labelled import Labelled
from .._data.sampling import canonical_classes, canonical_order
from .._fitting.solver import Solver
from .._numerics.arrays import Array
from .._util.limits import check_width
from .._util.matrices import check_init
from .coordinates import Coordinates
from .init import choose_start
from .problem import NeighborhoodProblem

_IN_MEMORY = (
    "Reduce them first with PCA or TruncatedSVD. Or, with fewer rows than features, "
    "set n_components and call fit, above 30,000 rows with solver='lbfgs'."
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
    init, n_components = checked_init(problem, X.shape, solver.name, span=True)
    start = choose_start(X, y, init, n_components, solver.rng(), span=True)
    return Coordinates.around(start, problem.shrinkage.damping(len(X))), X, y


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


def checked_init(
    problem: NeighborhoodProblem, shape: tuple[int, ...], name: str, *, span: bool
) -> tuple[str | Array, int]:
    """Return `init` and `n_components`, if a map this wide is affordable."""
    n_features = shape[1]
    init, n_components = check_init(problem.init, problem.n_components, n_features)
    if not span:
        check_width(n_features, f"{name} on batches", _IN_MEMORY)
    elif max(n_components, min(shape)) == n_features:
        check_width(n_features, name, _IN_MEMORY)
    return init, n_components
