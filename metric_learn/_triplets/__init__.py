"""Ordinal embedding: positions for items, from triplets about them.

`study` reads the answers and the items' features, and `fit` finds the positions.
"""
