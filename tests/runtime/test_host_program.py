"""Inside other programs: their threads, their forks and their BLAS."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from programs import TIMEOUT
from signals import music
from threadpoolctl import ThreadpoolController

from musum_stream import Summarizer
from musum_stream.runtime import blas
from musum_stream.runtime.blas import single_threaded_blas


class PerThreadLibrary(threading.local):
    """As MKL is, and OpenBLAS on OpenMP."""

    num_threads = 2

    def set_num_threads(self, count):
        self.num_threads = count


@pytest.fixture
def openblas():
    """numpy's own, on two threads."""
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    if not libraries:
        pytest.skip("this BLAS cannot be limited")
    library = blas._libraries()[0]
    before = library.num_threads
    blas._set(library, 2)
    yield library
    blas._set(library, before)


@pytest.mark.parametrize("is_shared", [True, False])
def test_threads_that_overlap_are_limited_to_the_end_and_leave_blas_as_it_was(
    is_shared, openblas, monkeypatch
):
    library = openblas if is_shared else PerThreadLibrary()
    monkeypatch.setattr(blas, "_libraries", lambda: [library])
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        limits = {first: single_threaded_blas(), second: single_threaded_blas()}

        def counts():
            return [thread.submit(lambda: library.num_threads).result() for thread in limits]

        for thread, limit in limits.items():
            thread.submit(limit.__enter__).result()
        assert counts() == [1, 1]
        first.submit(limits[first].__exit__, None, None, None).result()
        assert counts() == [1 if is_shared else 2, 1]
        second.submit(limits[second].__exit__, None, None, None).result()
        assert counts() == [2, 2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_in_mid_call_has_a_working_summarizer_and_its_blas_back(openblas):
    y, summarizer, done = music(2), Summarizer(22050), threading.Event()
    summarizer.update(y)

    def work():
        summarizer.update(y)
        return summarizer.summary(0.3, "gaussian").kl

    def keep_working():
        while not done.is_set():
            work()

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(keep_working)
        try:
            for _ in range(12):
                if not (child := os.fork()):
                    signal.alarm(round(TIMEOUT))
                    try:
                        os._exit(0 if work() > 0 and openblas.num_threads == 2 else 1)
                    finally:
                        os._exit(2)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
        working.result()
