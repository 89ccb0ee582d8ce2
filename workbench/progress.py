"""Progress for any wait that turns out to be long."""

from collections.abc import Iterable
from typing import TypeVar, cast

T = TypeVar("T")


def progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterable[T]:
    """The same items, with a bar on standard error once they have taken over a second."""
    from tqdm import tqdm

    return cast("Iterable[T]", tqdm(items, desc=doing, total=total, delay=1, leave=False, unit="", ncols=90))
