"""Working on the next few items while the caller uses the last result."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result]:
    """Like `map`, on threads, with at most one item more than that in memory.

    If `items` itself fails, the results of what it gave before still come first.
    """
    pending: deque[Future[Result]] = deque()
    pool, source = ThreadPoolExecutor(threads), iter(items)
    failure = None
    try:
        while True:
            try:
                pending.append(pool.submit(function, next(source)))
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
    if failure:
        raise failure
