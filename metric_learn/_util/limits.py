"""The sizes beyond which a request is refused, before anything is allocated for it."""

#: The most features for which a dense square matrix is built (800 MB).
MAX_DENSE_FEATURES = 10_000
#: The most tuples that are listed at once; drawing them takes several GB.
MAX_TUPLES = 50_000_000

_NARROWER = (
    "Reduce them first with PCA or TruncatedSVD, set n_components on NCA, MLKR or "
    "LMNN, or use HDSL or SchultzJoachims, which have no such limit."
)


def check_width(n_features: int, owner: str, remedy: str = _NARROWER) -> None:
    """Refuse a dense square matrix that is too large."""
    if n_features > MAX_DENSE_FEATURES:
        raise ValueError(
            f"{owner} needs a dense {n_features:,} x {n_features:,} matrix, and its "
            f"limit is {MAX_DENSE_FEATURES:,} features. {remedy}"
        )


def check_n_tuples(n: int, argument: str) -> int:
    """Refuse a list of tuples that is too long."""
    if n > MAX_TUPLES:
        raise ValueError(
            f"{argument} asks for {n:,} tuples at once, and the limit is "
            f"{MAX_TUPLES:,}. Lower it, or give batches of them to partial_fit."
        )
    return n


def check_n_basis(n_basis: int, n_features: int) -> int:
    """Refuse bases that would take more room than the largest square matrix."""
    if n_basis > (limit := MAX_DENSE_FEATURES**2 // n_features):
        raise ValueError(
            f"n_basis={n_basis:,} is too many: for {n_features:,} features, the limit "
            f"is {limit:,}."
        )
    return n_basis
