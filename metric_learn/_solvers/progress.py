"""A progress bar for terminals and notebooks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from .result import Report, ignore

Item = TypeVar("Item")


@contextmanager
def progress_bar(name: str, verbose: bool) -> Iterator[Report]:
    """Provide a report that shows the objective, or nothing unless `verbose`."""
    if not verbose:
        yield ignore
        return
    from tqdm.auto import tqdm

    # No total: a solver usually stops long before max_iter.
    with tqdm(desc=name) as bar:

        def report(loss: float) -> None:
            bar.set_postfix(objective=f"{loss:.6g}", refresh=False)
            bar.update()

        yield report


def progress(items: Sequence[Item], name: str, verbose: bool) -> Iterable[Item]:
    """Go through the items, with a bar if `verbose`."""
    from tqdm.auto import tqdm

    return tqdm(items, name, disable=not verbose)
