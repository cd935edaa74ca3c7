"""Hand a linear model to ONNX, FAISS or sentence-transformers, to run alone."""

import copy
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ._numerics.arrays import Array, Matrix, as_dense
from ._numerics.geometry import InnerProduct, LinearDistance, UnitDistance
from ._typing import BaseEstimator, Index, ModelProto, SentenceTransformer
from ._util.extras import import_extra
from ._util.limits import check_width
from ._util.messages import brief
from ._util.params import one_of
from ._wrapped import contents
from .base_metric import BaseMetricLearner

__all__ = ["to_faiss", "to_onnx", "to_sentence_transformer"]

Side: TypeAlias = Literal["documents", "queries"]

#: Old enough for any runtime in use, and the version of the format that goes with it.
_OPSET, _IR_VERSION = 13, 7


@dataclass(frozen=True)
class _Map:
    """``L (x - mean)``, perhaps scaled to unit length, and how results are compared."""

    L: Array
    mean: Array
    similarity: Literal["euclidean", "cosine", "dot"]

    @property
    def bias(self) -> Array:
        return (-self.L @ self.mean).astype(np.float32)


def _linear_map(model: BaseEstimator, side: Side) -> _Map:
    one_of("documents", "queries").check("side", side)
    check_is_fitted(model)
    learner = contents(model)
    geometry = (
        learner._fitted_geometry() if isinstance(learner, BaseMetricLearner) else None
    )
    if not isinstance(geometry, (LinearDistance, UnitDistance, InnerProduct)):
        raise TypeError(
            f"{type(learner).__name__} is no linear learner, so it cannot be exported. "
            "Of a Pipeline, export the learner, and apply the steps before it yourself."
        )
    zero, queries = np.zeros(geometry.n_features), side == "queries"
    if isinstance(geometry, UnitDistance):
        L = geometry.query_components if queries else geometry.components
        return _Map(L, geometry.query_mean if queries else geometry.mean, "cosine")
    if isinstance(geometry, LinearDistance):
        return _Map(_dense(geometry.components), zero, "euclidean")
    factor = geometry.left if queries else geometry.right
    return _Map(np.eye(len(zero)) if factor is None else _dense(factor.T), zero, "dot")


def _dense(L: Matrix) -> Array:
    if sparse.issparse(L):
        check_width(
            round(np.sqrt(np.prod(L.shape, dtype=float))),
            "The export",
            "Use the sparse components_ directly.",
        )
    return as_dense(L)


def to_onnx(model: BaseEstimator, *, side: Side = "documents") -> ModelProto:
    """Return a graph that embeds float32 rows as the model does.

    Parameters
    ----------
    model : estimator
        A fitted linear learner.
    side : {'documents', 'queries'}, default='documents'
        Which to embed, where they differ: as `transform` or as `transform_queries`.

    Returns
    -------
    onnx.ModelProto
        It takes ``X`` of shape (n_samples, n_features), and gives ``embedding``.
    """
    linear, onnx = _linear_map(model, side), import_extra("onnx", "onnx")
    make, (n_out, n_in) = onnx.helper, linear.L.shape
    last = "mapped" if linear.similarity == "cosine" else "embedding"
    nodes = [
        make.make_node("Sub", ["X", "mean"], ["centred"]),
        make.make_node("MatMul", ["centred", "map"], [last]),
    ]
    if linear.similarity == "cosine":
        nodes.append(
            make.make_node("LpNormalization", [last], ["embedding"], axis=1, p=2)
        )
    arrays = {"mean": linear.mean, "map": linear.L.T}
    graph = make.make_graph(
        nodes,
        "metric_learn",
        [make.make_tensor_value_info("X", onnx.TensorProto.FLOAT, ["n", n_in])],
        [
            make.make_tensor_value_info(
                "embedding", onnx.TensorProto.FLOAT, ["n", n_out]
            )
        ],
        [
            onnx.numpy_helper.from_array(np.ascontiguousarray(a, np.float32), name)
            for name, a in arrays.items()
        ],
    )
    opsets = [make.make_opsetid("", _OPSET)]
    return make.make_model(
        graph,
        producer_name="metric-learn",
        ir_version=_IR_VERSION,
        opset_imports=opsets,
    )


def to_faiss(model: BaseEstimator, index: Index | None = None) -> Index:
    """Return an index that takes raw vectors, and ranks them as `search` does.

    Parameters
    ----------
    model : estimator
        A fitted linear learner that has one map for queries and documents.
    index : faiss.Index, optional
        An empty index of the embedding's dimension, such as an ``IndexHNSWFlat``. It is
        copied. By default a flat one, which is exact.

    Returns
    -------
    faiss.IndexPreTransform
        For a distance, it reports the squares. For a similarity, the inner products.
    """
    linear, queries = _linear_map(model, "documents"), _linear_map(model, "queries")
    if not (
        np.array_equal(linear.L, queries.L)
        and np.array_equal(linear.mean, queries.mean)
    ):
        add, ask = (
            ("model.transform(documents)", "model.transform_queries(queries)")
            if linear.similarity == "cosine"
            else ("documents", "queries @ model.bilinear_matrix_")
        )
        raise ValueError(
            "This model maps queries and documents differently, and a FAISS index has "
            f"one map. With an inner-product index, use:\n    index.add({add})\n"
            f"    index.search({ask}, k)"
        )
    faiss, (n_out, n_in) = import_extra("faiss", "faiss"), linear.L.shape
    metrics = {
        "euclidean": [faiss.METRIC_L2],
        "cosine": [faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT],
        "dot": [faiss.METRIC_INNER_PRODUCT],
    }[linear.similarity]
    inner = faiss.IndexFlat(n_out, metrics[0]) if index is None else index
    if inner.d != n_out or inner.metric_type not in metrics or inner.ntotal:
        name = "METRIC_L2" if metrics[0] == faiss.METRIC_L2 else "METRIC_INNER_PRODUCT"
        raise ValueError(
            f"index must be empty, of dimension {n_out} and with {name}, but holds "
            f"{inner.ntotal} vectors of dimension {inner.d}, with metric "
            f"{inner.metric_type}."
        )
    step = faiss.LinearTransform(n_in, n_out, True)
    faiss.copy_array_to_vector(np.ravel(linear.L).astype(np.float32), step.A)
    faiss.copy_array_to_vector(linear.bias, step.b)
    step.is_trained = True
    chain = faiss.IndexPreTransform(inner)
    if linear.similarity == "cosine":
        chain.prepend_transform(faiss.NormalizationTransform(n_out))
    chain.prepend_transform(step)
    # A copy owns all its parts, so it needs none of these objects, and spares `index`.
    return faiss.deserialize_index(faiss.serialize_index(chain))


def to_sentence_transformer(
    model: BaseEstimator, encoder: SentenceTransformer, *, side: Side = "documents"
) -> SentenceTransformer:
    """Return a copy of the encoder that ends in the model's map.

    It is made of standard modules, so it loads where this library is not installed.

    Parameters
    ----------
    model : estimator
        A linear learner that was fitted on what ``encoder.encode`` returns by default.
    encoder : SentenceTransformer
        The frozen model.
    side : {'documents', 'queries'}, default='documents'
        Which to embed, where they differ: as `transform` or as `transform_queries`.

    Returns
    -------
    SentenceTransformer
        Its `similarity` ranks as the model does.
    """
    linear, torch = (
        _linear_map(model, side),
        import_extra("torch", "sentence-transformers"),
    )
    library = import_extra("sentence_transformers", "sentence-transformers")
    if not isinstance(encoder, library.SentenceTransformer):
        raise TypeError(f"encoder must be a SentenceTransformer, got {brief(encoder)}.")
    adapted, (n_out, n_in) = copy.deepcopy(encoder), linear.L.shape
    kept, adapted.truncate_dim = adapted.truncate_dim, None
    width = adapted.encode([""]).shape[1]
    if min(kept or width, width) != n_in:
        raise ValueError(
            f"The encoder gives {kept or width} features, but the model takes {n_in}."
        )
    # An encoder that truncates does so last, so the map takes that over.
    L = np.pad(linear.L, [(0, 0), (0, width - n_in)]).astype(np.float32)
    modules = library.sentence_transformer.modules
    dense = modules.Dense(
        width,
        n_out,
        activation_function=torch.nn.Identity(),
        init_weight=torch.tensor(L),
        init_bias=torch.tensor(linear.bias),
    )
    adapted.append(dense.to(next(adapted.parameters())))
    if linear.similarity == "cosine":
        adapted.append(modules.Normalize())
    adapted.similarity_fn_name = linear.similarity
    return adapted
