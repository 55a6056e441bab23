"""How the benchmarks take a time."""

import time
from collections.abc import Callable
from typing import Any

_REPEAT_FOR = 2.0  # seconds


def best_time(
    job: Callable[[], Any], warm_up: bool = True, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Any]:
    """The shortest time of up to nine runs within about two seconds, and the result."""
    if warm_up:
        job()
    times: list[float] = []
    while len(times) < 9 and sum(times) < _REPEAT_FOR:
        began = clock()
        result = job()
        times.append(clock() - began)
    return min(times), result
