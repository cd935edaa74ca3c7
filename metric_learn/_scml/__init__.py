"""SCML: a metric that is a sparse, weighted sum of fixed directions.

Read `fit` first. It weighs the `bases` on the margins that `batches` measures.
"""
