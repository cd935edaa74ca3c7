"""Recursive feature machines: a metric and a kernel ridge regression, learned in turns.

Read `fit` first. `observations` merges repeated rows, and `metric` alternates the two
steps, with the `kernels` and the regression of `ridge`, which can leave whole `groups`
out. Large tables get local `corrections`. Classes get their probabilities from
`calibration`, and real targets their `intervals`.
"""
