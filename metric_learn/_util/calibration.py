"""Validate what a threshold is asked to maximise."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from .._typing import Strategy
from .messages import brief
from .params import FRACTION, NON_NEGATIVE, NONE, integer, one_of


@dataclass(frozen=True)
class Calibration:
    """What a threshold maximises: the arguments of `calibrate_threshold`.

    With `cv`, it is set on that many folds of held-out pairs. None chooses the training
    pairs, and so does 'warn', but with a warning if they will not do.
    """

    strategy: Strategy = "accuracy"
    min_rate: float | None = None
    beta: float = 1.0
    cv: int | Literal["warn"] | None = "warn"

    def __post_init__(self) -> None:
        one_of(*get_args(Strategy)).check("strategy", self.strategy)
        (integer(2) | NONE | one_of("warn")).check("cv", self.cv)
        if self.bounds_a_rate:
            FRACTION.check("min_rate", self.min_rate)
        if self.strategy == "f_beta":
            NON_NEGATIVE.check("beta", self.beta)

    @property
    def n_folds(self) -> int:
        """The number of folds, or 0."""
        return 0 if self.cv is None or self.cv == "warn" else int(self.cv)

    @property
    def bounds_a_rate(self) -> bool:
        """Whether the strategy keeps one rate above `min_rate`."""
        return self.strategy in ("max_tpr", "max_tnr")


def check_calibration(params: Any, other_spelling: Any = None) -> Calibration:
    """Return what a dict of arguments to `calibrate_threshold` asks for."""
    if params is None:
        params = {} if other_spelling is None else other_spelling
    elif other_spelling is not None:
        raise ValueError("Pass calibration_params or threshold_params, not both.")
    names = [field.name for field in fields(Calibration)]
    if not isinstance(params, Mapping) or not params.keys() <= set(names):
        raise ValueError(
            f"calibration_params must be a dict with keys among {names}, got "
            f"{brief(params)}."
        )
    return Calibration(**params)
