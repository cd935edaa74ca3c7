"""Stop a sequence of models where the error on a validation part is lowest."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from .result import Report, Result, Solution, ignore


def early_stopping(
    models: Iterable[tuple[Any, float]],
    error: Callable[[Any], float] | None,
    *,
    max_iter: int,
    patience: int,
    every: int = 1,
    report: Report = ignore,
) -> Result[tuple[int, float]]:
    """Follow `models`, each with its training loss, until `error` stops falling.

    The first is the start. The solution is the best model's number and its error. The
    wait is `patience` steps, or half of those taken, since long runs improve slowly.
    Without an `error`, the last model is the best.
    """
    best, lowest, history = 0, float("inf"), []
    for step, (model, loss) in enumerate(islice(models, max_iter + 1)):
        if step:
            history.append(float(loss))
            report(loss)
        if error is None:
            best = step
        elif step % every == 0 or step == max_iter:
            value = error(model)
            if value < lowest:
                best, lowest = step, value
            elif step - best >= max(patience, best // 2):
                return Result((best, lowest), history, converged=True)
    return Result((best, lowest), history or [float(loss)], len(history) < max_iter)


def follow(
    models: Iterable[tuple[Solution, float]],
    n_steps: int,
    converged: bool,
    report: Report,
) -> Result[Solution]:
    """Return the model after `n_steps`; it has also converged if they end sooner."""
    history = []
    for model, loss in islice(models, n_steps + 1):  # noqa: B007
        history.append(float(loss))
        report(loss)
    return Result(model, history[1:] or history, converged or len(history) <= n_steps)
