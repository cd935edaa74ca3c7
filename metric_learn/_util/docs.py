"""Docstring passages that many estimators share.

A line that holds only ``$name`` is replaced with the passage of that name.
"""

import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Documented = TypeVar("Documented")

_PASSAGES = {
    "preprocessor": """
preprocessor : array-like or callable, default=None
    Turns indicators into points: an array-like indexed by position, or a callable
    from a 1D array of indicators to a 2D array. See :ref:`preprocessor`.""",
    "verbose": """
verbose : bool, default=False
    Show a progress bar with the objective.""",
    "random_state": """
random_state : int, RandomState, Generator or None, default=None
    Seeds whatever is drawn at random. An int makes the fit reproducible.""",
    "common": "$verbose\n$preprocessor\n$random_state",
    "warm_start": """
warm_start : bool, default=False
    Start `fit` from the model of the previous one.""",
    "unlabeled": """
unlabeled : label, 'auto' or None, default='auto'
    The value of `y` that marks a row as unlabelled. With 'auto', negative integers
    do, with a warning, unless the labels are exactly -1 and +1. With None, every
    value is a class.""",
    "n_components": """
n_components : int, default=None
    The dimension of the embedding. None keeps `n_features`.""",
    "n_constraints": """
n_constraints : int, default=None
    How many similar and how many dissimilar pairs to draw. None means
    ``20 * n_classes**2``, at most 50,000 and at most as many as exist.""",
    "n_triplets": """
n_triplets : int, default=None
    How many random triplets to draw. None means 20 for each point, from 2,000 up
    to 200,000.""",
    "num_constraints": """
num_constraints : int, default='deprecated'
    An older spelling of `n_constraints`.""",
    "convergence_threshold": """
convergence_threshold : float, default='deprecated'
    An older spelling of `tol`.""",
    "max_iter": """
max_iter : int, default=1000
    The most iterations that the solver may take.""",
    "tol": """
tol : float, default=1e-3
    The relative accuracy to which the objective is minimised.""",
    "prior": """
prior : {'identity', 'covariance', 'random'} or array-like, default='identity'
    The metric to stay close to: the identity, the inverse covariance of the distinct
    points, a random one, or a positive definite (n_features, n_features) matrix.""",
    "init": """
init : {'auto', 'pca', 'lda', 'identity', 'random'} or array-like, default='auto'
    The starting map. 'auto' tries a few and keeps the one whose neighbours predict
    best: see :ref:`starts`. Every named start is scaled to the data; an array of shape
    (n_components, n_features) is used as it is.""",
    "alpha": """
alpha : float or 'auto', default='auto'
    The weight of a penalty that pulls the metric toward its start. 0 gives the
    published objective; the effect of 'auto' fades as the data grows.""",
    "solver": """
solver : {'auto', 'lbfgs', 'sgd'}, default='auto'
    'lbfgs' uses all the data at each iteration, 'sgd' random batches. 'auto' takes
    'sgd' above 30,000 points or 500,000 tuples. See :ref:`large_data`.
batch_size : int, default=1024
    The points or tuples in a batch of 'sgd' and `partial_fit`.""",
    "refinement": """
regularization : float, default=0.5
    The weight of the pull against the push, between 0 and 1.
$n_components
max_iter : int, default=1000
    The most steps to take from the global LMNN metric.""",
    "components_": """
components_ : ndarray of shape (n_components, n_features)
    The learned linear map L. The Mahalanobis matrix is ``L.T @ L``.""",
    "features_": """
n_features_in_ : int
    The number of features seen in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if they came from a DataFrame.""",
    "iterations_": """
n_iter_ : int
    The number of iterations taken.
converged_ : bool
    Whether the solver stopped by its own rule rather than at `max_iter`.
loss_curve_ : ndarray
    The objective as the solver went on; with 'sgd', on held-out data.""",
    "threshold_": """
threshold_ : float
    The distance up to which a pair is predicted to be similar.
classes_ : ndarray of shape (2,)
    The labels of a dissimilar and of a similar pair.""",
    "X": """
X : array-like of shape (n_samples, n_features)
    The points, or 1D indicators if there is a preprocessor.""",
    "y": """
y : array-like of shape (n_samples,)
    The class of each point.""",
    "pairs": """
pairs : array-like of shape (n_pairs, 2, n_features)
    The pairs, or (n_pairs, 2) indicators if there is a preprocessor.""",
    "pair_y": """
y : array-like of shape (n_pairs,)
    +1 or True for a similar pair; -1, 0 or False for a dissimilar one.""",
    "triplets": """
triplets : array-like of shape (n_triplets, 3, n_features)
    In each (a, b, c), a is closer to b than to c. With a preprocessor,
    (n_triplets, 3) indicators.""",
    "quadruplets": """
quadruplets : array-like of shape (n_quadruplets, 4, n_features)
    In each (a, b, c, d), a and b are closer than c and d. With a preprocessor,
    (n_quadruplets, 4) indicators.""",
    "no_y": """
y : array-like, optional
    Accepted for the sake of pipelines; it must be None or all +1.""",
    "sample_weight": """
sample_weight : array-like of shape (n_tuples,), optional
    A weight of 0 removes a tuple, and a weight of 2 repeats it.""",
    "calibration_params": """
calibration_params : dict, optional
    Arguments of `calibrate_threshold`, which is applied to these pairs.""",
    "threshold_params": """
threshold_params : dict, optional
    Another spelling of `calibration_params`.""",
    "self": """
Returns
-------
self : object
    The fitted estimator.""",
}

_PLACEHOLDER = re.compile(r"^( *)\$(\w+)$", re.MULTILINE)


def _expand(text: str, passages: dict[str, str]) -> str:
    def replace(match: re.Match[str]) -> str:
        passage = _expand(passages[match[2]].lstrip("\n"), passages)
        return textwrap.indent(passage, match[1])

    return _PLACEHOLDER.sub(replace, text)


def documented(**local: str) -> Callable[[Documented], Documented]:
    """Fill in the passages of a class and its methods; `local` adds to them."""
    passages = _PASSAGES | local

    def decorate(cls: Any) -> Any:
        members = vars(cls).values()
        wrapped = [getattr(member, "__wrapped__", None) for member in members]
        for item in [cls, *members, *wrapped]:
            text = getattr(item, "__doc__", None)
            if isinstance(text, str) and "$" in text:
                item.__doc__ = _expand(text, passages)
        return cls

    return decorate
