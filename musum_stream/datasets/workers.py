"""Run tasks in other processes, here or on a Dask cluster. A failed task stops no other.

This uses joblib's process pool and Dask's executor directly. When a worker dies, `joblib.Parallel`
abandons every task on a local pool, and waits for ever on Dask.
"""

import gc
import os
import pickle
import signal
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, TypeAlias, TypeVar

from musum_stream.errors import MusumError, UsageError
from musum_stream.logs import LogLine, get_logger, log_failure, log_level, send_logs
from musum_stream.options import OPTIONS
from musum_stream.runtime.descriptors import raise_descriptor_limit
from musum_stream.runtime.threads import start_thread

log = get_logger(__name__)

Task = TypeVar("Task")
Result = TypeVar("Result")

CLUSTER_TIMEOUT = 30  # seconds to wait for the scheduler
COUNT_SECONDS = 1.0  # between counts of a cluster's workers
TASKS_PER_THREAD = 2  # on a cluster, so that none waits for the network
MAX_EMBEDDERS = 4  # the default limit on workers when each holds a copy of an embedder
POOL_DESCRIPTORS = 14  # for each worker on macOS, where semaphores count too
OWN_DESCRIPTORS = 64  # kept for everything else
WORKER_ENVIRONMENT = {
    # The workers already fill the cores, and a pool of BLAS threads takes time to start.
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    # Each track has new threads, and glibc would keep a freed reservoir for each of them.
    "MALLOC_ARENA_MAX": "1",
}


@dataclass(frozen=True)
class Failure:
    reason: str

    def about(self, file: str) -> str:
        """Return the cause in one line, for a list that names the file already."""
        return self.reason.replace(file, "the file").partition("\n")[0][:1000]


DIED = Failure("its worker process died: it crashed, was killed or ran out of memory.")

Outcomes: TypeAlias = Generator[tuple[Task, Result | Failure], None, None]


def attempt(work: Callable[..., Result], *arguments: object) -> Result | Failure:
    try:
        return work(*arguments)
    except Exception as error:  # an error caused by one file must not stop the others
        log_failure(log, "A track failed", error)
        is_ours = isinstance(error, MusumError)
        return Failure(str(error) if is_ours else f"{type(error).__name__}: {error}")


@dataclass
class Workers:
    jobs: int | None = None  # processes on this machine; None for one a core
    scheduler: str | None = None  # a Dask scheduler's address, to use its workers instead
    say: Callable[[str], None] = lambda message: None
    has_embedder: bool = False

    def __post_init__(self) -> None:
        self.jobs = OPTIONS["jobs"].read(self.jobs, "--jobs")
        if self.jobs and self.scheduler:
            raise UsageError("a cluster sets its own number of workers: leave out --jobs.")

    def run(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Outcomes[Task, Result]:
        """Yield each task with its outcome as it ends, drawing tasks only as they are needed."""
        import cloudpickle

        try:
            pickled = cloudpickle.dumps(work)
        except Exception as error:  # a user's model may hold a session, a lock or a device
            problem = f"the embedder or the features cannot be sent to other processes ({error})"
            if self.scheduler:
                raise UsageError(f"{problem}. Name it as MODULE:NAME.") from error
            self.say(f"Using only this process, because {problem}.")
            return ((task, attempt(work, task)) for task in tasks)
        if self.scheduler:
            return _run_on_cluster(pickled, tasks, self.scheduler, self.say)
        return _run_here(pickled, tasks, self.jobs, self.has_embedder)


@lru_cache(maxsize=1)
def _unpickle(work: bytes) -> Any:
    return pickle.loads(work)


def _work_on(work: bytes, task: object) -> Any:
    """A worker unpickles its work only once, since that may load a network."""
    return attempt(lambda: _unpickle(work)(task))


def _run_here(
    work: bytes, tasks: Iterable[Task], jobs: int | None, has_embedder: bool
) -> Outcomes[Task, Any]:
    from joblib.externals import loky

    # A pool for each process, with one task at a time: if it dies, we know on which task.
    idle: list[Executor] = []
    pools: dict[Future[Any], Executor] = {}
    parent_pipe, own_end = Pipe(duplex=False)

    def submit(task: Task) -> Future[Any]:
        if not idle:
            start = partial(_start_worker, parent_pipe, work, log_level())
            idle.append(loky.ProcessPoolExecutor(1, initializer=start, env=WORKER_ENVIRONMENT))
        pool = idle.pop()
        try:
            future = pool.submit(_work_here, task)
        except BrokenExecutor:  # it died between two tasks
            return submit(task)
        pools[future] = pool
        return future

    cores = loky.cpu_count()
    at_once = jobs or (min(cores, MAX_EMBEDDERS) if has_embedder else cores)
    room = max((raise_descriptor_limit() - OWN_DESCRIPTORS) // POOL_DESCRIPTORS, 1)
    if room < at_once:
        log.info("The limit on open files allows only %d of %d workers.", room, at_once)
        at_once = room
    with parent_pipe, own_end:
        for task, future in _as_completed(submit, tasks, lambda: at_once):
            idle.append(pools.pop(future))
            has_died = isinstance(future.exception(), BrokenExecutor)
            outcome, lines = (DIED, []) if has_died else future.result()
            for line in lines:
                line.log()
            yield task, outcome
        for pool in idle:
            pool.shutdown()


_work = b""  # set once in each worker, so that a network is not sent with every task
_lines: list[LogLine] = []  # what the current task has logged


def _start_worker(parent_pipe: Connection, work: bytes, level: int) -> None:
    """End this worker when the parent's end of the pipe closes, even after kill -9."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            parent_pipe.recv()
        os._exit(0)

    global _work
    _work = work
    send_logs(level, _lines.append)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    start_thread("parent", watch)
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    with suppress(Exception):  # each task will report it
        _unpickle(work)
    gc.freeze()  # loky collects garbage between tasks, and need not search the modules each time


def _work_here(task: object) -> tuple[Any, list[LogLine]]:
    _lines.clear()
    return _work_on(_work, task), _lines


def _run_on_cluster(
    work: bytes, tasks: Iterable[Task], address: str, say: Callable[[str], None]
) -> Outcomes[Task, Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install '.[cluster]' in a clone.") from None

    try:
        client = Client(address, timeout=CLUSTER_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MusumError(f"found no Dask scheduler at {address}: {error}") from None
    with client:
        executor = client.get_executor(pure=False)
        lost = MusumError(f"lost the scheduler at {address}. Run again to resume.")
        threads, counted = -1, -COUNT_SECONDS

        def capacity() -> int:
            """Workers come and go, so count them regularly."""
            nonlocal threads, counted
            if time.monotonic() - counted >= COUNT_SECONDS:
                if client.status != "running":
                    raise lost
                try:
                    before, threads = threads, sum(client.nthreads().values())
                except OSError:
                    raise lost from None
                counted = time.monotonic()
                if before and not threads:
                    say(f"Waiting for workers to join the scheduler at {address}.")
            return max(TASKS_PER_THREAD * threads, 1)

        def submit(task: Task) -> Future[Any]:
            return executor.submit(_work_on, work, task)

        def outcome(future: Future[Any]) -> Any:
            try:
                return future.result()
            except KilledWorker:
                return DIED
            except CancelledError:
                raise lost from None
            except Exception as error:  # not the task's own: `attempt` has caught those
                raise MusumError(f"the cluster at {address} failed: {error!r}") from None

        # Dask blames every task that a dead worker held, so those are tried again one by one.
        retries = []
        for task, future in _as_completed(submit, tasks, capacity):
            if (result := outcome(future)) is DIED:
                retries.append(task)
            else:
                yield task, result
        for task, future in _as_completed(submit, retries, lambda: min(capacity(), 1)):
            yield task, outcome(future)


def _as_completed(
    submit: Callable[[Task], Future[Any]], tasks: Iterable[Task], at_once: Callable[[], int]
) -> Iterator[tuple[Task, Future[Any]]]:
    waiting = iter(tasks)
    running: dict[Future[Any], Task] = {}
    while True:
        room = max(at_once() - len(running), 0)
        running |= {submit(task): task for task in islice(waiting, room)}
        if not running:
            return
        for future in wait(running, COUNT_SECONDS, FIRST_COMPLETED).done:
            yield running.pop(future), future
