"""InfoNCE: a linear map of embeddings, trained contrastively.

Read `fit` first. A `corpus` holds the distinct points, and `batches` says which of them
match. `descent` minimises the `loss` of a batch that `space` has embedded.
`validation` holds queries out, whose `ranks` decide on `early_stopping`, and give
the `verdict` on each `blend` with the cosine. `output` gives the final map. Few points
are first reduced to their `span`.
"""
