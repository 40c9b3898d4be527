"""How long a store may stay silent, and waiting for asynchronous libraries with such a limit."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

CONNECT_TIMEOUT = 30.0
SILENCE_TIMEOUT = 60.0
"""For a connection on which nothing arrives. A slow transfer may take as long as it needs."""
CALL_TIMEOUT = 600.0
"""For a call of a library that does not show its progress."""

T = TypeVar("T")


def wait_for(
    call: Coroutine[Any, Any, T],
    loop: asyncio.AbstractEventLoop,
    timeout: float,
    progress: Callable[[], object] = lambda: None,
) -> T:
    """Run a call on another thread's loop. Cancel it when `progress` has given one value for `timeout` seconds."""
    future = asyncio.run_coroutine_threadsafe(call, loop)
    try:
        before = progress()
        while not concurrent.futures.wait([future], timeout).done:
            now = progress()
            if now == before:
                raise TimeoutError(f"no answer for {timeout:g} s")
            before = now
        return future.result()
    finally:
        future.cancel()
