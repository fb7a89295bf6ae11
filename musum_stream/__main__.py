"""The `musum` command, also `python -m musum_stream`."""

import gc
import os
import signal
import sys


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
    from musum_stream.cli.app import run

    try:
        run()
    finally:
        gc.freeze()  # or Python would search every object for cycles on its way out


if __name__ == "__main__":
    main()
