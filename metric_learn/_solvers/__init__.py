"""Minimisers. They take an objective and a start, and know no estimators."""

from .lbfgs import TAIL, bounded_lbfgs, lbfgs
from .progress import progress_bar
from .result import Report, Result, ignore
from .sgd import Adam, sgd

__all__ = [
    "TAIL",
    "Adam",
    "Report",
    "Result",
    "bounded_lbfgs",
    "ignore",
    "lbfgs",
    "progress_bar",
    "sgd",
]
