"""From what users pass to what the algorithms take."""

from .matrices import components_from_metric
from .preprocessor import ArrayIndexer as ArrayIndexer

__all__ = ["components_from_metric"]
