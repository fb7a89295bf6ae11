"""Run tasks in other processes, here or on a Dask cluster. One that fails fails alone.

These are joblib's process pool and Dask's executor, without `joblib.Parallel` on top: when a
worker dies, that gives up every task on a local pool, and waits for ever on Dask.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from musum_stream.errors import MusumError, UsageError

Task = TypeVar("Task")
Result = TypeVar("Result")

CLUSTER_TIMEOUT = 30  # seconds to wait for the scheduler, and then for its first worker
WORKER_ENVIRONMENT = {
    # The workers already fill the cores, and a pool of BLAS threads takes time to start.
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    # Each track has new threads, and glibc would keep a freed reservoir for each of them.
    "MALLOC_ARENA_MAX": "1",
}

# Told the stage, how many are done, and of how many.
Progress: TypeAlias = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Failure:
    reason: str

    def about(self, file: Path) -> str:
        """Return the cause in one line, for a list that names the file already."""
        return self.reason.replace(str(file), "the file").partition("\n")[0]


DIED = Failure("its worker process died: it crashed, was killed or ran out of memory.")


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None  # processes on this machine; None for one a core
    scheduler: str | None = None  # a Dask scheduler's address, to use its workers instead

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"--jobs must be at least 1, not {self.jobs}.")
        if self.jobs and self.scheduler:
            raise UsageError("a cluster sets its own number of workers: leave out --jobs.")

    def run(
        self, work: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Result | Failure]]:
        """Yield each task with its outcome as it ends, drawing tasks only as they are needed."""
        if self.scheduler:
            return _run_on_cluster(work, tasks, self.scheduler)
        return _run_here(work, tasks, self.jobs)


def _run_here(
    work: Callable[[Task], Result], tasks: Iterable[Task], jobs: int | None
) -> Iterator[tuple[Task, Result | Failure]]:
    from joblib.externals import loky

    # A pool for each process, with one task at a time: then a death has a single suspect.
    idle: list[Executor] = []
    pools: dict[Future[Any], Executor] = {}
    lifeline, held_end = Pipe(duplex=False)

    def submit(task: Task) -> Future[Any]:
        if not idle:
            tie = partial(_tie_to_parent, lifeline)
            idle.append(loky.ProcessPoolExecutor(1, initializer=tie, env=WORKER_ENVIRONMENT))
        pool = idle.pop()
        try:
            future = pool.submit(_attempt, work, task)
        except BrokenExecutor:  # it died between two tasks
            return submit(task)
        pools[future] = pool
        return future

    with lifeline, held_end:
        for task, future in _as_completed(submit, tasks, jobs or loky.cpu_count()):
            idle.append(pools.pop(future))
            yield task, DIED if isinstance(future.exception(), BrokenExecutor) else future.result()
        for pool in idle:
            pool.shutdown()


def _tie_to_parent(lifeline: Connection) -> None:
    """End this worker once the parent lets go of the pipe, as it does even under kill -9."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=watch, daemon=True).start()


def _run_on_cluster(
    work: Callable[[Task], Result], tasks: Iterable[Task], address: str
) -> Iterator[tuple[Task, Result | Failure]]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install '.[cluster]' in a clone.") from None

    with ExitStack() as stack:
        try:
            client = Client(address, timeout=CLUSTER_TIMEOUT, set_as_default=False)
            stack.enter_context(client).wait_for_workers(1, CLUSTER_TIMEOUT)
        except (OSError, ValueError) as error:
            raise MusumError(
                f"found no Dask scheduler with workers at {address}: {error}"
            ) from None
        executor = client.get_executor(pure=False)

        def submit(task: Task) -> Future[Any]:
            return executor.submit(_attempt, work, task)

        def outcome(future: Future[Any]) -> Result | Failure:
            try:
                return future.result()
            except KilledWorker:
                return DIED
            except CancelledError:
                raise MusumError(f"lost the scheduler at {address}. Run again to go on.") from None
            except Exception as error:  # not the task's own: _attempt has caught those
                raise MusumError(f"the cluster at {address} failed: {error!r}") from None

        # Dask blames every task that a dead worker held, so those are tried again one by one.
        suspects = []
        for task, future in _as_completed(submit, tasks, 4 * sum(client.nthreads().values())):
            if (result := outcome(future)) is DIED:
                suspects.append(task)
            else:
                yield task, result
        for task, future in _as_completed(submit, suspects, 1):
            yield task, outcome(future)


def _as_completed(
    submit: Callable[[Task], Future[Any]], tasks: Iterable[Task], at_once: int
) -> Iterator[tuple[Task, Future[Any]]]:
    waiting = iter(tasks)
    running = {submit(task): task for task in islice(waiting, at_once)}
    while running:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future
            running |= {submit(task): task for task in islice(waiting, 1)}


def _attempt(work: Callable[[Task], Result], task: Task) -> Result | Failure:
    try:
        return work(task)
    except MusumError as error:
        return Failure(str(error))
    except Exception as error:  # whatever one file sets off must not cost the others
        return Failure(f"{type(error).__name__}: {error}")
