"""What every `fit` and `partial_fit` does around its own work."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from .._numerics.threads import threaded
from .params import check_params, check_rng

Method = TypeVar("Method", bound=Callable[..., Any])


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def atomic(method: Method) -> Method:
    """Check the parameters, fit a draft, and adopt its attributes all at once.

    A fit that fails or is interrupted thus leaves the estimator as it was. The draft
    starts unfitted, except for `partial_fit`, and for a warm start, which inherits
    the public attributes only. The method may rebind attributes but not mutate them.
    """
    resumes = method.__name__ == "partial_fit"

    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        warm = getattr(self, "warm_start", False)
        settings = {k: v for k, v in vars(self).items() if not _is_fitted_attribute(k)}
        draft = object.__new__(type(self))
        vars(draft).update(settings)
        check_params(draft)
        for name, value in vars(self).items():
            if name not in settings and (resumes or (warm and name[0] != "_")):
                setattr(draft, name, value)
        if hasattr(draft, "_next_seed_"):
            draft.random_state = draft._next_seed_
        with threaded():
            method(draft, *args, **kwargs)
        if resumes and hasattr(draft, "random_state"):
            # Each batch draws afresh, and a pickle resumes where the stream was.
            draft._next_seed_ = int(check_rng(draft.random_state).integers(2**32))
        if hasattr(draft, "_check_model"):
            draft._check_model()
        self.__dict__ = vars(draft) | settings
        return self

    return cast(Method, wrapper)
