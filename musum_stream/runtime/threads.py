"""Starting threads, and noticing when one cannot start or has died."""

import threading
from collections.abc import Callable

from musum_stream.errors import ThreadError
from musum_stream.logs import about_station, cause_of, current_station, get_logger

log = get_logger(__name__)


def start_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    """Start a thread that Python does not wait for at exit."""
    work = about_station(current_station())(work)
    thread = threading.Thread(target=work, name=f"musum-{name}", daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise ThreadError(
            f"cannot start the {name} thread. The system's limit on processes or on memory may "
            "be too low."
        ) from error
    return thread


class Threads:
    """The threads that a service cannot do without. Its owner must call `check` regularly."""

    def __init__(self) -> None:
        self.failure: ThreadError | None = None  # the first

    def start(self, name: str, work: Callable[[], object]) -> threading.Thread | None:
        """Return the new thread. If it cannot start, note that and return None."""

        def run() -> None:
            try:
                work()
            except BaseException as error:
                log.error("The %s thread died:", name, exc_info=error)
                self.fail(ThreadError(f"the {name} thread died: {cause_of(error)}"))

        try:
            return start_thread(name, run)
        except ThreadError as error:
            self.fail(error)
            return None

    def fail(self, error: ThreadError) -> None:
        self.failure = self.failure or error

    def check(self) -> None:
        if self.failure:
            raise self.failure
