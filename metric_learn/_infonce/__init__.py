"""InfoNCE: a linear map of embeddings, trained contrastively.

Read `fit` first. A `corpus` holds the distinct points, and `batches` says which of them
match. `descent` minimises the `loss` of a batch that `space` has embedded.
`validation` holds queries out, for `early_stopping` and for the test against the
cosine. `output` gives the final map.
"""
