"""What a pickled learner holds, and how those of earlier releases are read.

Private state is made of small dataclasses. A pickle holds them as plain dicts, so
that it names no private class: those can then move, and skops need not trust them.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ._data.moments import GroupedMoments, Moments
from ._fitting.calibration import PairHistory, Reservoir, Scored
from ._fitting.prior import PriorCoordinates
from ._fitting.scatters import PairScatters, ScattersAndPrior
from ._fitting.stream import Progress, Stream, snapshot
from ._infonce.corpus import MatchMoments
from ._infonce.fit import Adapter
from ._infonce.verdict import Verdict
from ._neighborhood.coordinates import Coordinates
from ._neighborhood.stochastic import Descent
from ._open_set.embedding import Embedded
from ._open_set.prototypes import Prototypes
from ._open_set.threshold import Evidence, Probes
from ._solvers import Adam
from ._solvers.dual_averaging import DualAveraging
from ._typing import ClassifierMixin
from ._util.params import constructor_defaults, library_class

State: TypeAlias = dict[str, Any]

_TAG = "metric_learn record"
#: The keys, and the names of the fields, are part of the format.
_RECORDS: dict[str, type] = {
    "Adam": Adam,
    "Adapter": Adapter,
    "Coordinates": Coordinates,
    "Descent": Descent,
    "DualAveraging": DualAveraging,
    "Embedded": Embedded,
    "Evidence": Evidence,
    "GroupedMoments": GroupedMoments,
    "MatchMoments": MatchMoments,
    "Moments": Moments,
    "PairHistory": PairHistory,
    "PairScatters": PairScatters,
    "PriorCoordinates": PriorCoordinates,
    "Probes": Probes,
    "Progress": Progress,
    "Prototypes": Prototypes,
    "Reservoir": Reservoir,
    "Scored": Scored,
    "ScattersAndPrior": ScattersAndPrior,
    "Stream": Stream,
    "Verdict": Verdict,
}
_NAMES = {cls: name for name, cls in _RECORDS.items()}


def to_stored(state: Mapping[str, Any]) -> State:
    """Return the attributes with each of our dataclasses as a tagged dict."""
    return {
        name: {_TAG: _NAMES[type(value)], **to_stored(vars(value))}
        if type(value) in _NAMES
        else value
        for name, value in state.items()
    }


def _revived(state: State) -> State:
    return {
        name: _RECORDS[value[_TAG]](**_revived(value))
        if isinstance(value, dict) and _TAG in value
        else value
        for name, value in state.items()
        if name != _TAG
    }


def from_stored(cls: type, stored: State) -> State:
    """Return today's attributes, given those that any release stored."""
    # An argument that was added since has its default.
    state = constructor_defaults(library_class(cls)) | _revived(stored)
    if library_class(cls).__name__ == "NCA" and "loss" not in stored:
        state["loss"] = "errors"  # the only one then, which a stream must go on with
    if "strength" in state and "strength" not in stored and "improved_" in state:
        # The only one then, which a stream must go on with.
        state.update(
            strength=1.0, strength_=float(state["improved_"]), normalize_=False
        )
    if "preprocessor_" in state:
        _migrate_0_7(cls, state)
    _migrate_1_0(state)
    _migrate_1_1(state)
    return state


def _migrate_0_7(cls: type, state: State) -> None:
    """Complete a model that metric-learn 0.7.0 fitted."""
    resolved = state.pop("preprocessor_")
    if state["preprocessor"] is None:
        state["preprocessor"] = resolved
    if "components_" in state:
        # For tuples, it recorded their size in place of the features.
        state["n_features_in_"] = np.shape(state["components_"])[-1]
        if issubclass(cls, ClassifierMixin):
            state.setdefault("classes_", np.array([-1, 1]))
        if hasattr(cls, "partial_fit"):
            state["_stream_"] = Stream(None, resumable=False)


def _migrate_1_0(state: State) -> None:
    """Gather the loose attributes from which version 1.0.0 resumed a stream."""
    if isinstance(state.get("_spread_"), tuple):
        state["_spread_"] = Moments(*state["_spread_"])
    resumed, seed = _pop_stream_1_0(state), state.pop("_next_seed_", None)
    if (
        resumed is None
        and seed is None
        and ("basis_" not in state or "_stream_" in state)
    ):
        return
    names = ["basis", "n_basis"] + ["gamma"] * isinstance(resumed, DualAveraging)
    if not isinstance(resumed, Progress) or resumed.coordinates is not None:
        names += ["init", "n_components", "prior"]
    fixed = {name: state[name] for name in names if name in state}
    state["_stream_"] = Stream(resumed, seed, snapshot(**fixed))


def _pop_stream_1_0(state: State) -> Any:
    for count, kind in ("_n_seen_", Coordinates), ("_total_weight_", PriorCoordinates):
        if count in state:
            frame, adam = state.pop("_frame_", None), state.pop("_adam_", None)
            return Progress(
                state.pop(count), frame and kind(**frame), adam and Adam(**adam)
            )
    if "_scatters_" in state:
        scatters = PairScatters(*state.pop("_scatters_"))
        root = state.pop("_prior_root_", None)
        return scatters if root is None else ScattersAndPrior(scatters, root)
    if "_moments_" in state:
        moments, within = Moments(**state.pop("_moments_")), state.pop("_within_", None)
        return moments if within is None else GroupedMoments(within, moments)
    return DualAveraging(**state.pop("_state_")) if "_state_" in state else None


def _migrate_1_1(state: State) -> None:
    """Rename what version 1.1.0 stored under other names, and add what it lacked."""
    if "_shares_" in state:
        state["_responsibilities_"] = state.pop("_shares_")
    if "leaves" in state.get("_predictor_", ()):
        state["_predictor_"] = predictor = dict(state["_predictor_"])
        leaves = predictor.pop("leaves")
        predictor["corrections"] = leaves and leaves | {
            "components": state["components_"]
        }
        predictor["bounds"] = None
