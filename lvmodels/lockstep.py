"""Many small jobs of one kind, each taken a step further before any takes its next.

A small fit runs through more code than a processor's caches hold, and spends much of its time
fetching it. When many fits take the same step in a row, only the first has to.
"""

from collections.abc import Generator, Iterable
from contextvars import copy_context

#: A job that pauses between its steps, with a bare `yield`, and returns a T.
type Steps[T] = Generator[None, None, T]


def in_lockstep[T](jobs: Iterable[Steps[T]]) -> list[T]:
    """The jobs' results, in their order."""
    # Each has its own context, so that a pause inside `np.errstate` affects no other.
    running = {i: (copy_context(), job) for i, job in enumerate(jobs)}
    results: dict[int, T] = {}
    while running:
        for i, (context, job) in list(running.items()):
            try:
                context.run(next, job)
            except StopIteration as end:
                results[i] = end.value
                del running[i]
    return [results[i] for i in range(len(results))]


def alone[T](job: Steps[T]) -> T:
    """One job's result."""
    return in_lockstep([job])[0]
