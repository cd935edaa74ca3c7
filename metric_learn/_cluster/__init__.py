"""Clustering with must-link and cannot-link constraints, which users call answers.

Read `fit` first. `inputs` validates the answers, and `constraints` makes a graph of
them. From the starts of `init`, `em` fits a Gaussian `mixture`. `voting` bends its
borders, and `assignment` gives labels that keep the answers. `queries` chooses the
pairs to ask about next.
"""
