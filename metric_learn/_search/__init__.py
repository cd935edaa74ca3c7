"""Nearest neighbours, for every caller.

`exact` searches a `gallery` for users, in bounded memory, and `scores` and `ranks` go
through one likewise. `brute` is the quick search within a fit.
"""
