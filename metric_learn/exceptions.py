"""Errors that this library raises, besides Python's own."""

from numpy.linalg import LinAlgError

__all__ = ["NonPSDError", "PreprocessorError"]


class PreprocessorError(Exception):
    """The preprocessor failed. What it raised is chained as ``__cause__``."""


class NonPSDError(LinAlgError, ValueError):
    """A matrix that must be positive (semi-)definite is not."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args or ["The matrix is not positive semi-definite (PSD)."])
