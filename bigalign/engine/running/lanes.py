"""Running the same many-stage work on several inputs side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from contextvars import copy_context
from typing import TypeVar

from bigalign.engine.running.memory import thread_pool
from bigalign.engine.running.run import Run
from bigalign.messages.feedback import listener, without_progress

Item = TypeVar("Item")
T = TypeVar("T")


def side_by_side(
    run: Run, title: str, work: Callable[[Run, Item], T], items: Sequence[Item], client_bytes: int
) -> list[T]:
    """Call `work` on each item, in as many threads as there are slots and memory for.

    Each gets a run of its own, and may take `client_bytes` in this process. While one solves on
    the client, the others keep the workers busy.
    """
    if (count := min(len(items), run.lane_count(client_bytes))) <= 1:
        return [work(run, item) for item in items]
    with (
        listener.get().stage(title, len(items), "inputs") as report,
        without_progress(),
        run.lanes(count) as new_lane,
        thread_pool(count) as pool,
    ):
        futures = [pool.submit(copy_context().run, work, new_lane(), item) for item in items]
        try:
            for future in as_completed(futures):
                future.result()
                report(1)
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            run.stop_lanes()
            raise
    return [future.result() for future in futures]
