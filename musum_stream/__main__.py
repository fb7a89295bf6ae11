"""The `musum` command, also `python -m musum_stream`."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    # To `watch`, SIGHUP means "read the list again". It must not kill us while modules load.
    if sys.argv[1:2] == ["watch"] and os.name == "posix":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Before numpy loads: OpenBLAS would start a thread for each core, and we use none of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    # If stdout is closed, the next file opened would take its number and be sent the events.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    failure: list[int] = []
    atexit.register(_exit_if_failed, failure)  # before any other, so that it runs last
    from musum_stream.cli.app import run

    try:
        run()
    except SystemExit as end:
        if isinstance(end.code, int) and end.code:
            failure.append(end.code)
        raise
    finally:
        gc.freeze()  # or Python would search every object for cycles on its way out


def _exit_if_failed(codes: list[int]) -> None:
    """Skip the rest of Python's shutdown, since a failed or interrupted command may leave threads.

    Python would end each as it returns from a library, and in a C++ one that aborts the process.
    """
    if codes:
        with suppress(OSError, ValueError, AttributeError):  # it is full, closed or missing
            sys.stdout.flush()
        os._exit(codes[0])


if __name__ == "__main__":
    main()
