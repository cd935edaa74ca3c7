"""Declarative validation of constructor arguments.

Each class lists in `_rules` what its own arguments may be; subclasses inherit and
may override them. Rules combine with ``|``.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .messages import brief, warn

#: The default of an argument that is an older spelling of another.
DEPRECATED: Any = "deprecated"

_OLD_SPELLINGS = {
    "num_constraints": "n_constraints",
    "num_chunks": "n_chunks",
    "convergence_threshold": "tol",
    "k": "n_neighbors",
}


@dataclass(frozen=True)
class Rule:
    """A test of a value, and the words that complete "must be ..."."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        """Raise an error that names the argument unless `value` is accepted."""
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.description}, got {brief(value)}.")


def _number(kind: type, description: str, test: Callable[[Any], bool]) -> Rule:
    return Rule(
        description,
        lambda v: isinstance(v, kind) and not isinstance(v, bool) and test(v),
    )


def integer(minimum: int) -> Rule:
    """Accept the integers from `minimum` up."""
    return _number(Integral, f"an integer >= {minimum}", lambda v: v >= minimum)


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
LABEL = NONE | Rule("a single label", np.isscalar)
SEED = (
    NONE
    | _number(Integral, "an integer in [0, 2**32)", lambda v: 0 <= v < 2**32)
    | Rule(
        "a RandomState or Generator",
        lambda v: isinstance(v, (np.random.RandomState, np.random.Generator)),
    )
)


@cache
def constructor_defaults(cls: type) -> dict[str, Any]:
    """Return the constructor's arguments with their defaults."""
    parameters = inspect.signature(cls).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


@cache
def rules_of(cls: type) -> dict[str, Rule]:
    """Return the rule for each of the constructor's arguments that has one."""
    rules: dict[str, Rule] = {}
    for base in reversed(cls.__mro__):
        rules.update(vars(base).get("_rules", {}))
    return {name: rules[name] for name in constructor_defaults(cls) if name in rules}


def _is_deprecated(value: object) -> bool:
    return isinstance(value, str) and value == DEPRECATED


def respell(old: str, old_value: Any, new_value: Any) -> Any:
    """Return the value given under an older spelling, with a warning, if any was."""
    if _is_deprecated(old_value):
        return new_value
    warn(f"{old!r} has been renamed to {_OLD_SPELLINGS[old]!r}.", FutureWarning)
    return old_value


def check_params(estimator: Any) -> None:
    """Apply older spellings, in place, and check every argument against its rule."""
    cls: type = type(estimator)
    defaults = constructor_defaults(cls)
    for old, new in _OLD_SPELLINGS.items():
        if _is_deprecated(defaults.get(old)):
            value = respell(old, getattr(estimator, old), getattr(estimator, new))
            setattr(estimator, new, value)
    for name, rule in rules_of(cls).items():
        rule.check(
            f"The {name!r} parameter of {cls.__name__}", getattr(estimator, name)
        )


def check_n_neighbors(n_neighbors: Any, available: int) -> None:
    """Require a number of neighbours that exist."""
    COUNT.check("n_neighbors", n_neighbors)
    if n_neighbors > available:
        raise ValueError(
            f"n_neighbors={n_neighbors} exceeds the {available} sample(s) to search."
        )


def check_rng(random_state: Any) -> np.random.Generator:
    """Turn anything that scikit-learn takes as a seed into a Generator."""
    if isinstance(random_state, (Integral, np.random.Generator)):
        SEED.check("random_state", random_state)
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
