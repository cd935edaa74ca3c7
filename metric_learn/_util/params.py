"""Declarative validation of constructor arguments.

An argument that several estimators share has its rule here. An estimator lists in
`_rules` those that are its own, or that differ. Rules combine with ``|``.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils import check_random_state

from .._typing import Deprecated, Seed
from .messages import PACKAGE, brief, warn

Value = TypeVar("Value")

_OLD_SPELLINGS = {
    "num_constraints": "n_constraints",
    "num_chunks": "n_chunks",
    "convergence_threshold": "tol",
    "k": "n_neighbors",
}


@dataclass(frozen=True)
class Rule:
    """A test of a value, the words that complete "must be ...", and its usable form."""

    description: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
            lambda value: (self if self.accepts(value) else other).convert(value),
        )

    def check(self, name: str, value: Any) -> Any:
        """Return the usable form of `value`, or raise an error that names it."""
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.description}, got {brief(value)}.")
        return self.convert(value)


def _number(kind: type, description: str, test: Callable[[Any], bool]) -> Rule:
    return Rule(
        description,
        lambda v: isinstance(v, kind) and not isinstance(v, bool) and test(v),
    )


def integer(minimum: int) -> Rule:
    """Accept the whole numbers from `minimum` up, such as 100 or 1e2."""
    description = f"an integer >= {minimum}"
    whole = _number(Real, description, lambda v: minimum <= v < np.inf and v == int(v))
    return replace(whole, convert=int)


def one_of(*options: str) -> Rule:
    """Accept the given strings."""
    return Rule(
        " or ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options
    )


def has_methods(*names: str) -> Rule:
    """Accept the estimators that have the given methods."""
    return Rule(
        f"an estimator with {' and '.join(names)}",
        lambda v: not isinstance(v, type) and all(hasattr(v, name) for name in names),
    )


NONE = Rule("None", lambda v: v is None)
AUTO = one_of("auto")
COUNT = integer(1)
NEGATIVE_INTEGER = _number(Integral, "a negative integer", lambda v: v < 0)
POSITIVE = _number(Real, "a finite number > 0", lambda v: 0 < v < np.inf)
NON_NEGATIVE = _number(Real, "a finite number >= 0", lambda v: 0 <= v < np.inf)
FRACTION = _number(Real, "a number in [0, 1]", lambda v: 0 <= v <= 1)
OPEN_FRACTION = _number(Real, "a number in (0, 1)", lambda v: 0 < v < 1)
INFINITY = _number(Real, "inf", lambda v: v == np.inf)
FLAG = Rule("a bool", lambda v: isinstance(v, (Integral, np.bool_)) and v in (0, 1))
ARRAY = Rule(
    "an array-like",
    lambda v: isinstance(v, (list, tuple)) or len(getattr(v, "shape", ())) > 0,
)
CALLABLE = Rule("a callable", callable)
LABEL = NONE | Rule("a single label", lambda v: isinstance(v, Hashable))
SEED = (
    NONE
    | _number(Integral, "an integer in [0, 2**32)", lambda v: 0 <= v < 2**32)
    | Rule(
        "a RandomState or Generator",
        lambda v: (
            v is np.random
            or isinstance(v, (np.random.RandomState, np.random.Generator))
        ),
    )
)
PREPROCESSOR = NONE | ARRAY | CALLABLE
PRIOR = one_of("identity", "covariance", "random") | ARRAY | NONE
DEPRECATED = one_of("deprecated")

_SHARED_RULES = {
    "alpha": AUTO | NON_NEGATIVE,
    "batch_size": integer(8),
    "convergence_threshold": NON_NEGATIVE | DEPRECATED,
    "init": one_of("auto", "pca", "lda", "identity", "random") | ARRAY,
    "max_iter": integer(0),
    "n_components": COUNT | NONE,
    "n_constraints": COUNT | NONE,
    "n_neighbors": COUNT,
    "n_triplets": COUNT | NONE,
    "num_constraints": COUNT | NONE | DEPRECATED,
    "preprocessor": PREPROCESSOR,
    "prior": PRIOR,
    "random_state": SEED,
    "regularization": FRACTION,
    "shrinkage": FRACTION | AUTO | NONE,
    "solver": one_of("auto", "lbfgs", "sgd"),
    "tol": NON_NEGATIVE,
    "unlabeled": LABEL,
    "validation_fraction": OPEN_FRACTION | NONE,
    "verbose": FLAG | integer(0) | NONE,
    "warm_start": FLAG,
}


def library_class(cls: type) -> Any:
    """Return `cls`, or for a user's subclass the class of ours that it extends."""
    return next(c for c in cls.__mro__ if c.__module__.startswith(f"{PACKAGE}."))


@cache
def constructor_defaults(cls: type) -> dict[str, Any]:
    """Return the constructor's arguments with their defaults."""
    parameters = inspect.signature(cls).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


def respell(old: Value | Deprecated, new: Value) -> Value:
    """Return the value given under an older spelling, if any was, else `new`."""
    return new if DEPRECATED.accepts(old) else cast(Value, old)


def warn_of_old_spelling(name: str, value: object) -> None:
    """Warn if the older spelling `name` was given a value."""
    if not DEPRECATED.accepts(value):
        warn(f"{name!r} has been renamed to {_OLD_SPELLINGS[name]!r}.", FutureWarning)


def check_params(estimator: object) -> dict[str, Any]:
    """Check our arguments, and return those that their rules convert.

    The arguments that a subclass adds are its own affair.
    """
    cls, converted = library_class(type(estimator)), {}
    rules, owner = _SHARED_RULES | cls._rules, type(estimator).__name__
    for name, default in constructor_defaults(cls).items():
        value = getattr(estimator, name)
        if DEPRECATED.accepts(default):
            warn_of_old_spelling(name, value)
        usable = rules[name].check(f"The {name!r} parameter of {owner}", value)
        if usable is not value:
            converted[name] = usable
    return converted


def check_n_components(n_components: int | None, n_features: int) -> int:
    """Return the dimension of the embedding, which is at most that of the input."""
    if (n_components or 0) > n_features:
        raise ValueError(
            f"n_components={n_components} exceeds n_features={n_features}."
        )
    return n_components or n_features


def check_n_neighbors(n_neighbors: int, available: int) -> int:
    """Return a number of neighbours that exist."""
    n_neighbors = COUNT.check("n_neighbors", n_neighbors)
    if n_neighbors > available:
        raise ValueError(
            f"n_neighbors={n_neighbors} exceeds the {available} sample(s) to search."
        )
    return n_neighbors


def check_rng(random_state: Seed) -> np.random.Generator:
    """Turn anything that scikit-learn takes as a seed into a Generator."""
    if isinstance(random_state, (Integral, np.random.Generator)):
        SEED.check("random_state", random_state)
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
