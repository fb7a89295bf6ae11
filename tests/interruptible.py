"""Run musum, and interrupt it as Ctrl-C does once the file named by the first argument exists.

Windows has no signals that one process can send to another, so `Running` starts musum this way.
"""

import os
import signal
import sys
import threading
import time

from musum_stream.__main__ import main


def interrupt_at(path):
    while not os.path.exists(path):
        time.sleep(0.05)
    signal.raise_signal(signal.SIGINT)


if __name__ == "__main__":
    threading.Thread(target=interrupt_at, args=[sys.argv.pop(1)], daemon=True).start()
    main()
