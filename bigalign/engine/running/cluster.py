"""A `distributed` cluster: connecting to it, checking it and computing on it."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

import dask
import distributed
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from bigalign.engine.running import memory
from bigalign.engine.running.task import stop_stage
from bigalign.files.faults import redact
from bigalign.files.location import Location
from bigalign.files.transfers import map_together
from bigalign.messages.errors import Error, TryLater, byte_size, counted
from bigalign.messages.feedback import listener
from bigalign.version import __version__

# Dask pauses a worker at 80% of its limit.
_USABLE_SHARE = 0.75
_STOPPING_SECONDS = 20
_WORKER_WAIT = "10 minutes"  # Unless Dask's configuration has bigalign.worker-wait.
_LOST = "The connection to the scheduler was lost. Run the command again."
# Evaluated by name, since a process without bigalign couldn't unpickle a function of ours.
_VERSION = (
    "__import__('importlib.util').util.find_spec('bigalign') and __import__('bigalign').__version__"
)


class Cluster:
    def __init__(self, client: distributed.Client, workers: int | None, owned: bool) -> None:
        self._client, self._cleanup = client, ExitStack()
        self._futures: dict[str, list] = {}  # Of the stages that are running.
        self._writable = set[Location]()
        if owned:
            self._cleanup.callback(client.close)
        if client.status != "running":
            raise Error(_LOST)
        try:
            # A caller that is itself a task gives up its thread, which our tasks may need.
            with suppress(ValueError, KeyError):  # It is no task, or has done so already.
                distributed.secede()
                self._cleanup.callback(distributed.rejoin)
            with _explained():
                self._workers = self._wait_for(workers or 1)
            self.worker_count = len(self._workers)
            self.slots = sum(worker["nthreads"] for worker in self._workers.values())
            self._check_versions()
        except BaseException:
            self.close()
            raise

    @classmethod
    def connect(cls, address: str, workers: int | None) -> Cluster:
        """Connect to an address or a scheduler file."""
        address = os.fspath(address)
        is_file = address.endswith(".json") or os.path.isfile(address)
        if is_file and not os.path.isfile(address):
            raise Error(f"{address}: no such scheduler file. Start the scheduler first.")
        try:
            where = {"scheduler_file" if is_file else "address": address}
            client = distributed.Client(**where, set_as_default=False)
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise Error(
                f"Can't connect to the scheduler at {redact(address)}: {error}. Check the address "
                "and Dask's TLS settings."
            ) from None
        return cls(client, workers, True)

    def close(self) -> None:
        # A client whose scheduler is gone may never finish closing, which would hide that error.
        with suppress(TimeoutError):
            self._cleanup.close()

    def _wait_for(self, wanted: int) -> dict[str, Any]:
        """Wait until the cluster has this many workers, and return their descriptions.

        An adaptive cluster starts a worker only for a task, and no more than its tasks need.
        """
        client = self._client
        adaptive = getattr(client.cluster, "_adaptive", None)
        if getattr(adaptive, "periodic_callback", None):
            wanted = 1
        seconds = dask.utils.parse_timedelta(dask.config.get("bigalign.worker-wait", _WORKER_WAIT))
        awaited, deadline = counted(wanted, "worker"), time.monotonic() + seconds
        if len(client.nthreads()) < wanted:
            listener.get().note(
                f"Waiting up to {seconds:,.0f} s for the cluster to have {awaited}."
            )
        while len(workers := client.scheduler_info(n_workers=-1)["workers"]) < wanted:
            demand = client.submit(int, pure=False)
            self._cleanup.callback(demand.release)  # Its result keeps a worker between stages.
            try:
                demand.result(timeout=max(0.1, deadline - time.monotonic()))
                client.wait_for_workers(wanted, timeout=max(0.1, deadline - time.monotonic()))
            except TimeoutError:
                raise TryLater(
                    f"The cluster did not have {awaited} within {seconds:,.0f} s. Start more, pass "
                    "fewer --workers, or wait longer with DASK_BIGALIGN__WORKER_WAIT=1h."
                ) from None
        return workers

    def _check_versions(self) -> None:
        versions = {"the scheduler": self._client.run_on_scheduler(eval, _VERSION, {})}
        for address, version in self._on_workers(eval, _VERSION, {}).items():
            versions[f"worker {address}"] = version
        for process, version in versions.items():
            if version != __version__:
                has = f"bigalign {version}" if version else "no bigalign"
                raise Error(
                    f"On the cluster, {process} has {has}, and this client has "
                    f"{__version__}. Install the same version there and restart it."
                )

    def _on_workers(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Run a function on every worker, and return the answers by address.

        A worker that dies meanwhile is left out: its tasks will go to the others.
        """
        with _explained():
            answers = self._client.run(function, *arguments, on_error="return")
        for answer in answers.values():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise answer
        return {key: answer for key, answer in answers.items() if not isinstance(answer, OSError)}

    def plan(self, budget: int, needs: memory.Needs) -> memory.Allowance:
        """Size tasks for the worker with the least memory to a thread."""
        memory.plan(budget, 1, replace(needs, per_task=0, is_remote=False))  # The client solves.
        plans = []
        for address, worker in self._workers.items():
            limit, threads = worker["memory_limit"], worker["nthreads"]
            least = memory.least_memory(needs, threads)
            if limit and limit * _USABLE_SHARE < least:
                raise Error(
                    f"Worker {address} has {byte_size(limit)} for {threads} threads, and this job "
                    f"needs {byte_size(least / _USABLE_SHARE)}. Raise the worker's --memory-limit, "
                    "or lower its --nthreads."
                )
            usable = int(limit * _USABLE_SHARE) if limit else max(budget, least)
            plans.append(memory.plan(usable, threads, needs))
        threads = min(worker["nthreads"] for worker in self._workers.values())
        return replace(
            min(plans, key=lambda each: each.largest_group), threads=threads, spill_memory=0
        )

    def require_readable(self, locations: list[Location], remedy: str) -> None:
        for address, problems in self._on_workers(map_together, _read_problem, locations).items():
            for location, problem in zip(locations, problems, strict=True):
                if problem:
                    raise _out_of_reach(address, f"read {location}", problem, remedy)

    def require_writable(self, folder: Location, remedy: str) -> None:
        """Refuse a folder that some worker can't see or write to.

        A folder of the same name isn't enough: workers must see what the client wrote.
        """
        if folder in self._writable:
            return
        probe = folder / f".bigalign-probe-{uuid4().hex}"
        probe.write(b"probe")
        try:
            for address, problem in self._on_workers(_write_problem, probe).items():
                if problem:
                    raise _out_of_reach(address, f"share {folder}", problem, remedy)
        finally:
            probe.remove_file()
        self._writable.add(folder)

    def compute(
        self, stage: str, graph: dict, wanted: list, total: int, report: Callable[[int], None]
    ) -> list:
        with _explained(), warnings.catch_warnings():
            # A map in thousands of dimensions is large, and it is in the graph only once.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self._futures[stage] = self._client.get(graph, wanted, sync=False)
        try:
            with _explained():
                for done, future in enumerate(
                    distributed.as_completed(futures, loop=self._client.loop)
                ):
                    if future.status != "finished":
                        future.result()
                    report(total * (done + 1) // len(futures) - total * done // len(futures))
                return self._client.gather(futures)
        except BaseException:
            self._stop(stage, futures)
            raise
        finally:
            del self._futures[stage]

    def cancel(self, stage: str) -> None:
        """Make a stage that another thread is computing fail."""
        with suppress(Exception):
            self._client.cancel(self._futures[stage])

    def _stop(self, stage: str, futures: list) -> None:
        """Running tasks must end before their run is cleaned up, or they would leave files."""
        deadline = time.monotonic() + _STOPPING_SECONDS
        with suppress(Exception):
            if self._client.status == "running":
                self._client.cancel(futures)
                while (
                    any(self._on_workers(stop_stage, stage).values())
                    and time.monotonic() < deadline
                ):
                    time.sleep(0.1)

    def compute_collections(self, collections: list[Any]) -> list[Any]:
        with _explained():
            return self._client.gather(self._client.compute(collections))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker as error:
        raise Error(
            f"A task ended {error.allowed_failures + 1} workers in turn, probably for lack of "
            "memory. Raise their --memory-limit, and run the command again."
        ) from None
    except (distributed.CancelledError, ClosedClientError, CommClosedError, ConnectionError):
        raise Error(_LOST) from None


def _out_of_reach(address: str, action: str, problem: str, remedy: str) -> Error:
    return Error(
        f"Worker {address} can't {action}: {problem}. Workers need a shared file system, or an "
        f"object store and its credentials. {remedy}"
    )


def _read_problem(location: Location) -> str | None:
    try:
        return None if location.exists() else "it isn't there"
    except Exception as error:
        return redact(str(error)).rstrip(".")


def _write_problem(probe: Location) -> str | None:
    try:
        if not probe.exists():
            return "it doesn't see what the client wrote there"
        (mine := probe.plus(f"-{uuid4().hex}")).write(b"probe")
        mine.remove_file()
    except Exception as error:
        return redact(str(error)).rstrip(".")
    return None
