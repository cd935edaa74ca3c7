"""Errors that this library raises, besides Python's own."""

from numpy.linalg import LinAlgError

__all__ = ["NonPSDError", "PreprocessorError"]


class PreprocessorError(Exception):
    """The preprocessor failed. What it raised is chained as ``__cause__``."""


class NonPSDError(LinAlgError):
    """A matrix that must be positive (semi-)definite is not."""
