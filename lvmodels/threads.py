"""Sharing the loops over people among threads, which the kernels leave free to run at once."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from multiprocessing import parent_process

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 8
_WORTHWHILE = 2**24  # arithmetic operations; starting the threads takes a tenth as long


def n_threads() -> int:
    """As many as NumPy may use; but one in a worker thread or process, whose fellows need cores."""
    if threading.current_thread() is not threading.main_thread() or parent_process():
        return 1
    allowed = [library.num_threads for library in _blas().lib_controllers]
    return min(*allowed, os.process_cpu_count() or 1, _MOST_THREADS)


def in_threads[T, R](work: Callable[[T], R], parts: Sequence[T], cost: float) -> Iterator[R]:
    """`map`, whose results come in order, so that their sums are the same on any number of cores.

    `cost` is about how many operations it all takes. No thread outlives the last result, so a
    process can fork afterwards.
    """
    count = min(n_threads(), len(parts)) if cost >= _WORTHWHILE else 1
    if count < 2:
        yield from map(work, parts)
        return
    waiting: deque[Future[R]] = deque()
    with _blas().limit(limits=1), ThreadPoolExecutor(count) as pool:
        for part in parts:
            waiting.append(pool.submit(copy_context().run, work, part))  # NumPy's `errstate`
            if len(waiting) > 2 * count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
