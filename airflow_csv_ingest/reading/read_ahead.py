"""Overlapping the steps of a load, so that it uses a second core."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

READ_AHEAD = 2

T = TypeVar("T")


@contextmanager
def read_ahead(items: Iterator[T]) -> Iterator[Iterator[T]]:
    """Work on the next items in a thread. Arrow, NumPy and libpq all release the GIL."""
    pool, end = ThreadPoolExecutor(1, "csv-ingest"), object()

    def ready() -> Iterator[Any]:
        coming = deque(pool.submit(next, items, end) for _ in range(READ_AHEAD))
        while (item := coming.popleft().result()) is not end:
            coming.append(pool.submit(next, items, end))
            yield item

    try:
        yield ready()
    finally:
        pool.shutdown(cancel_futures=True)
