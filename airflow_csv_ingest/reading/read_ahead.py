"""Overlapping the steps of a load, so that it uses a second core."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Event, Thread
from typing import Generic, TypeVar

READ_AHEAD = 2

T = TypeVar("T")


@contextmanager
def read_ahead(items: Iterator[T], count: int = READ_AHEAD) -> Iterator["ReadAhead[T]"]:
    """Work on the next `count` items in a thread. Arrow, NumPy and libpq all release the GIL.

    However the block is left, the thread has ended by then, and `items` is closed if it is a generator. A generator
    left to the garbage collector could be closed from any thread, and then wait for a lock which that thread holds.
    """
    producer = ReadAhead(items, count)
    try:
        producer.start()
        yield producer
    finally:
        producer.stop()


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


class ReadAhead(Thread, Generic[T]):
    """Takes one item for each request, and closes the items when it ends."""

    def __init__(self, items: Iterator[T], count: int) -> None:
        super().__init__(name="csv-ingest")
        self._items = items
        self._requests: SimpleQueue[None] = SimpleQueue()
        self._results: SimpleQueue[T | _End] = SimpleQueue()
        self._stopping = False
        self._finished = Event()
        for _ in range(count):
            self._requests.put(None)

    def run(self) -> None:
        try:
            self._produce()
        except StopIteration:
            self._results.put(_End())
        except BaseException as error:
            self._results.put(_End(error))
        finally:
            self._finished.set()

    def _produce(self) -> None:
        try:
            while True:
                self._requests.get()
                if self._stopping:
                    return
                self._results.put(next(self._items))
        finally:
            if isinstance(self._items, Generator):
                self._items.close()

    @property
    def is_ahead(self) -> bool:
        """Whether the next item, or the end, is ready."""
        return not self._results.empty()

    def __iter__(self) -> Iterator[T]:
        """Yield the items in order, and raise the error that ended them, if any."""
        while True:
            result = self._results.get()
            if isinstance(result, _End):
                break
            self._requests.put(None)
            yield result
        if result.error:
            raise result.error

    def stop(self) -> None:
        """Wait for the thread to finish its current item and end. An interrupt is held back until it has."""
        self._stopping = True
        self._requests.put(None)
        if self.ident is None:  # it could not be started
            return
        interrupt = None
        while not self._finished.is_set():  # an interrupted `join` may take a running thread for ended
            try:
                self._finished.wait()
            except BaseException as error:
                interrupt = error
        self.join()
        while not self._results.empty():  # an error's traceback may keep this object for long
            self._results.get()
        if interrupt:
            raise interrupt
