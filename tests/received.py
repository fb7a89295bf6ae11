"""Reading a source, and adding up what it gave."""

import threading
import time

import numpy as np
from programs import TIMEOUT, wait_until

from musum_stream.sources import Block, Gap, open_source


class Received:
    """All that a source yields, to its end."""

    def __init__(self, source, **options):
        self.source = open_source(source, **options)
        self.items = list(self.source)

    @property
    def blocks(self):
        return [item for item in self.items if isinstance(item, Block)]

    @property
    def gaps(self):
        return [item for item in self.items if isinstance(item, Gap)]

    @property
    def seconds(self):
        return sum(block.seconds for block in self.blocks)

    @property
    def missed(self):
        return sum(gap.seconds for gap in self.gaps)

    @property
    def samples(self):
        return np.concatenate([block.samples for block in self.blocks])


class Receiving(Received):
    """A live source that is read on a thread until the `with` ends."""

    def __init__(self, source, **options):
        self.source = open_source(source, **options)
        self.items = []
        self._error = None
        self._thread = threading.Thread(target=self._read, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self.ended = time.monotonic()
        self.source.close()
        self._thread.join(TIMEOUT)
        assert not self._thread.is_alive()
        assert self._error is None

    def _read(self):
        try:
            for item in self.source:
                self.items.append(item)
        except Exception as error:
            self._error = error

    def wait(self, condition):
        wait_until(lambda: self._error or condition())
        assert self._error is None

    def wait_for_audio(self, seconds):
        """Wait until this many more seconds of audio have arrived."""
        goal = self.seconds + seconds
        self.wait(lambda: self.seconds >= goal)

    def wait_for_trouble(self, cause=""):
        self.wait(lambda: (trouble := self.source.trouble) and cause in trouble)

    def start_clock(self):
        """Start to compare the time that passes with the time that is accounted for."""
        self._origin = time.monotonic() - self.seconds - self.missed

    @property
    def unaccounted(self):
        return self.ended - self._origin - self.seconds - self.missed
