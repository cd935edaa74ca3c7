"""The types of users' arguments, and scikit-learn's bases as mypy should see them.

scikit-learn ships no types, so to mypy its bases are `Any`, and an estimator has
every attribute, however it is spelt. The stand-ins here give the checking back.
"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from numpy.random import Generator, RandomState
from numpy.typing import ArrayLike, NDArray

if sys.version_info >= (3, 11):
    from typing import Self
else:
    from typing_extensions import Self

__all__ = [
    "Axes",
    "BaseEstimator",
    "ClassNamePrefixFeaturesOutMixin",
    "ClassifierMixin",
    "ClusterMixin",
    "Deprecated",
    "Index",
    "Init",
    "ModelProto",
    "Preprocessor",
    "Prior",
    "RegressorMixin",
    "Seed",
    "Self",
    "SentenceTransformer",
    "Sides",
    "SolverName",
    "Strategy",
    "TransformerMixin",
]

Seed: TypeAlias = int | RandomState | Generator | None
Preprocessor: TypeAlias = ArrayLike | Callable[[NDArray[Any]], ArrayLike] | None
Prior: TypeAlias = Literal["identity", "covariance", "random"] | ArrayLike | None
Init: TypeAlias = Literal["auto", "pca", "lda", "identity", "random"] | ArrayLike
Sides: TypeAlias = Literal["shared", "query", "separate"]
SolverName: TypeAlias = Literal["auto", "lbfgs", "sgd"]
Strategy: TypeAlias = Literal["accuracy", "f_beta", "max_tpr", "max_tnr"]
#: The default of an argument that is an older spelling of another.
Deprecated: TypeAlias = Literal["deprecated"]

if TYPE_CHECKING:
    from faiss import Index
    from matplotlib.axes import Axes
    from onnx import ModelProto
    from sentence_transformers import SentenceTransformer
    from sklearn.utils import Tags

    class BaseEstimator:
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: Any) -> Self: ...
        def __sklearn_tags__(self) -> Tags: ...
        def __sklearn_clone__(self) -> Self: ...
        def __getstate__(self) -> dict[str, Any]: ...
        def __setstate__(self, state: dict[str, Any]) -> None: ...

    class ClassifierMixin: ...

    class ClusterMixin: ...

    class RegressorMixin: ...

    class TransformerMixin:
        def __init_subclass__(cls, **options: Any) -> None: ...

    class ClassNamePrefixFeaturesOutMixin: ...

else:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        ClusterMixin,
        RegressorMixin,
        TransformerMixin,
    )

    Axes = Index = ModelProto = SentenceTransformer = object  # these come with extras
