"""What every `fit` and `partial_fit` does around its own work."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from .._numerics.threads import threaded
from .params import check_params

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(method: Method) -> Method:
    """Check the parameters, fit a shallow copy, and adopt its attributes at once.

    A fit that fails or is interrupted thus leaves the estimator as it was. The method
    may rebind attributes, but must not mutate their values. It sees each parameter as
    its rule converts it, and the estimator keeps the value that was given.
    """

    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        given, converted = vars(self), check_params(self)
        draft = object.__new__(type(self))
        vars(draft).update(given | converted)
        method(draft, *args, **kwargs)
        self.__dict__ = vars(draft) | {name: given[name] for name in converted}
        return self

    return cast(Method, wrapper)


def atomic(method: Method) -> Method:
    """Make a fit `all_or_nothing`, run it on our threads, and check its model.

    An estimator that only wraps another takes `all_or_nothing` alone, which leaves
    the threads as the user set them.
    """

    @threaded
    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        method(self, *args, **kwargs)
        self._check_model()

    return all_or_nothing(cast(Method, wrapper))
