"""Hand a linear model to ONNX, FAISS or sentence-transformers, to run alone."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.utils.validation import check_is_fitted

from ._numerics.arrays import Array, Matrix, as_dense, has_unit_rows
from ._numerics.geometry import InnerProduct, LinearDistance, UnitDistance
from ._typing import BaseEstimator, Index, ModelProto, SentenceTransformer
from ._util.extras import import_extra
from ._util.limits import check_width
from ._util.messages import brief, warn
from ._util.params import one_of
from ._wrapped import contents
from .base_metric import BaseMetricLearner
from .preprocessing import TupleTransformer

__all__ = ["to_faiss", "to_onnx", "to_sentence_transformer"]

Side: TypeAlias = Literal["documents", "queries"]

#: Old enough for any runtime in use, and the version of the format that goes with it.
_OPSET, _IR_VERSION = 13, 7


@dataclass(frozen=True)
class _Map:
    """``L (x - mean)``, perhaps scaled to unit length, and how results are compared.

    With `normalize`, x is first scaled to unit length.
    """

    L: Array
    mean: Array
    similarity: Literal["euclidean", "cosine", "dot"]
    normalize: bool = False

    def equals(self, other: "_Map") -> bool:
        return np.array_equal(self.L, other.L) and np.array_equal(self.mean, other.mean)

    @property
    def bias(self) -> Array:
        return (-self.L @ self.mean).astype(np.float32)


def _baseline_map(transformer: Any) -> _Map | None:
    """Return the map of the plain, cosine or standardised distance, if it is one."""
    if isinstance(transformer, TupleTransformer):
        transformer = transformer.transformer_
    is_cosine = isinstance(transformer, Normalizer) and transformer.norm == "l2"
    is_plain = isinstance(transformer, FunctionTransformer) and transformer.func is None
    if not (is_cosine or is_plain or isinstance(transformer, StandardScaler)):
        return None
    check_width(n_features := transformer.n_features_in_, "The export")
    scale, mean = np.ones(n_features), np.zeros(n_features)
    if isinstance(transformer, StandardScaler):
        scale = transformer.scale_ if transformer.with_std else scale
        mean = transformer.mean_ if transformer.with_mean else mean
    return _Map(np.diag(1 / scale), mean, "cosine" if is_cosine else "euclidean")


def _linear_map(model: BaseEstimator, side: Side) -> _Map:
    one_of("documents", "queries").check("side", side)
    check_is_fitted(model)
    learner = contents(model)
    baseline = _baseline_map(learner)
    if baseline:
        return baseline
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
        mean = geometry.query_mean if queries else geometry.mean
        return _Map(L, mean, "cosine", geometry.normalize)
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
    first = "unit" if linear.normalize else "X"
    nodes = [
        make.make_node("Sub", [first, "mean"], ["centred"]),
        make.make_node("MatMul", ["centred", "map"], [last]),
    ]
    if linear.normalize:
        nodes.insert(0, make.make_node("LpNormalization", ["X"], [first], axis=1, p=2))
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


def _inner_index(index: Index | str | None, linear: _Map) -> Index:
    """Return an empty index of our own, which compares embeddings as the model does."""
    faiss, width = import_extra("faiss", "faiss"), len(linear.L)
    metrics = {
        "euclidean": [faiss.METRIC_L2],
        "cosine": [faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT],
        "dot": [faiss.METRIC_INNER_PRODUCT],
    }[linear.similarity]
    if index is None or isinstance(index, str):
        try:
            return faiss.index_factory(width, index or "Flat", metrics[0])
        except RuntimeError as error:
            raise ValueError(
                f"{index!r} describes no FAISS index of dimension {width}: {error}"
            ) from error
    if not isinstance(index, faiss.Index):
        raise TypeError(f"index must be a FAISS index or a string, got {brief(index)}.")
    if index.d != width or index.metric_type not in metrics or index.ntotal:
        name = "METRIC_L2" if metrics[0] == faiss.METRIC_L2 else "METRIC_INNER_PRODUCT"
        raise ValueError(
            f"index must be empty, of dimension {width} and with {name}, but holds "
            f"{index.ntotal} vectors of dimension {index.d}, with metric "
            f"{index.metric_type}."
        )
    try:
        return faiss.clone_index(index)
    except RuntimeError:  # it cannot clone a few transforms, which it can store
        return faiss.deserialize_index(faiss.serialize_index(index))


def to_faiss(model: BaseEstimator, index: Index | str | None = None) -> Index:
    """Return an index that takes raw vectors, and ranks them as `search` does.

    Parameters
    ----------
    model : estimator
        A fitted linear learner that has one map for queries and documents.
    index : faiss.Index or str, optional
        An empty index of the embedding's dimension, which is copied, or a string for
        ``faiss.index_factory``, such as 'HNSW32'. By default an exact, flat one.

    Returns
    -------
    faiss.IndexPreTransform
        For a distance, it reports the squares. For a similarity, the inner products.
        It holds embeddings, so it cannot `reconstruct` the raw vectors.
    """
    linear, queries = _linear_map(model, "documents"), _linear_map(model, "queries")
    if not linear.equals(queries):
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
    spread = getattr(contents(model), "_spread_", None)
    if spread is not None and linear.similarity == "euclidean":
        # FAISS expands the squared distance in float32, which an offset would swamp.
        linear = replace(linear, mean=spread.mean)
    step = faiss.LinearTransform(n_in, n_out, True)
    faiss.copy_array_to_vector(np.ravel(linear.L).astype(np.float32), step.A)
    faiss.copy_array_to_vector(linear.bias, step.b)
    step.is_trained = True
    chain = faiss.IndexPreTransform(_inner_index(index, linear))
    if linear.similarity == "cosine":
        chain.prepend_transform(faiss.NormalizationTransform(n_out))
    chain.prepend_transform(step)
    if linear.normalize:
        chain.prepend_transform(faiss.NormalizationTransform(n_in))
    return chain


def _dense_layer(L: Array, bias: Array) -> Any:
    import torch
    from sentence_transformers.sentence_transformer.modules import Dense

    return Dense(
        *L.shape[::-1],
        activation_function=torch.nn.Identity(),
        init_weight=torch.tensor(L, dtype=torch.float32),
        init_bias=torch.tensor(bias, dtype=torch.float32),
    )


def to_sentence_transformer(
    model: BaseEstimator, encoder: SentenceTransformer, *, side: Side = "documents"
) -> SentenceTransformer:
    """Return a copy of the encoder that ends in the model's map.

    It is made of standard modules, so it loads where this library is not installed.

    Parameters
    ----------
    model : estimator
        A linear learner that was fitted on the encoder's vectors.
    encoder : SentenceTransformer
        The frozen model.
    side : {'documents', 'queries'}, default='documents'
        What a plain ``encode`` embeds, where the two differ. ``encode_query`` and
        ``encode_document`` always use the map of their own side.

    Returns
    -------
    SentenceTransformer
        Its `similarity` ranks as the model does. If the model was fitted on rows of
        unit length, it normalises the encoder's output first.
    """
    linear = _linear_map(model, side)
    library = import_extra("sentence_transformers", "sentence-transformers")
    if not isinstance(encoder, library.SentenceTransformer):
        raise TypeError(f"encoder must be a SentenceTransformer, got {brief(encoder)}.")
    adapted, n_in = copy.deepcopy(encoder), linear.L.shape[1]
    kept, adapted.truncate_dim = adapted.truncate_dim, None
    sample = adapted.encode(["a few words", "and some others"]).astype(float)
    width = sample.shape[1]
    if min(kept or width, width) != n_in:
        raise ValueError(
            f"The encoder gives {kept or width} features, but the model takes {n_in}."
        )
    modules, added = library.sentence_transformer.modules, []
    if n_in < width:  # an encoder that truncates does so last, which is now too late
        added.append(_dense_layer(np.eye(n_in, width), np.zeros(n_in)))
    was_unit = linear.normalize or getattr(contents(model), "_unit_rows_", None)
    if was_unit:
        added.append(modules.Normalize())
    elif was_unit is not None and has_unit_rows(sample[:, :n_in]):
        warn(
            "The encoder gives vectors of unit length, but the model was fitted on "
            "others. Fit it on this encoder's output, or the export will be wrong."
        )
    queries, documents = _linear_map(model, "queries"), _linear_map(model, "documents")
    if queries.equals(documents):
        added.append(_dense_layer(linear.L, linear.bias))
    else:
        routes = ([_dense_layer(m.L, m.bias)] for m in (queries, documents))
        default = "query" if side == "queries" else "document"
        added.append(modules.Router.for_query_document(*routes, default_route=default))
    if linear.similarity == "cosine":
        added.append(modules.Normalize())
    like = next(adapted.parameters())
    for module in added:
        adapted.append(module.to(like))
    adapted.similarity_fn_name = linear.similarity
    return adapted
