"""Workers on this machine, and on a real Dask cluster of two processes."""

import logging
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

import psutil
import pytest
from programs import free_port, musum, wait_until

from musum_stream import Embedder, evaluate, summarize
from musum_stream.datasets import workers
from musum_stream.datasets.workers import DIED, Failure, Workers
from musum_stream.errors import MusumError


@pytest.fixture(scope="module")
def scheduler():
    import dask
    from distributed import LocalCluster

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster.scheduler_address


@pytest.mark.parametrize("where", [1, 2, pytest.param("cluster", marks=pytest.mark.slow)])
def test_a_worker_that_dies_or_raises_fails_its_own_task_only(where, request):
    def work(number):
        if number == 2:
            psutil.Process().kill()
        return 60 // number

    on_cluster = where == "cluster"
    pool = Workers(None, request.getfixturevalue("scheduler")) if on_cluster else Workers(where)
    outcomes = dict(pool.run(work, range(7)))
    assert isinstance(outcomes.pop(0), Failure)
    assert outcomes == {1: 60, 2: DIED, 3: 20, 4: 15, 5: 12, 6: 10}


def test_tasks_are_drawn_only_as_they_are_needed():
    tasks = count()
    assert len(list(islice(Workers(2).run(abs, tasks), 5))) == 5
    assert next(tasks) <= 7


@pytest.mark.slow
def test_a_cluster_writes_the_same_summaries(scheduler, labelled, folder):
    assert (
        musum("batch", labelled, "-o", "out", "--method", "gaussian", "--scheduler", scheduler).code
        == 0
    )
    for source in labelled.parent.glob("*.wav"):
        assert (
            Path("out", source.name).read_bytes()
            == summarize(source, method="gaussian").encode()[0]
        )


@pytest.mark.slow
def test_a_cluster_evaluates_to_the_same_loss(scheduler, labelled, folder):
    loudness = Embedder(lambda y: y.std(axis=1, keepdims=True), sr=22050, window=1)
    _, row = evaluate(
        labelled, methods="gaussian", durations=3, embedder=loudness, scheduler=scheduler
    )
    losses = [summarize(source, 3, "gaussian").kl for source in labelled.parent.glob("*.wav")]
    assert row["kl"] == pytest.approx(sum(losses) / 12)


def test_work_that_cannot_be_pickled_is_done_in_this_process():
    lock, said = threading.Lock(), []
    outcomes = Workers(2, say=said.append).run(lambda task: (lock, os.getpid()), [1])
    assert dict(outcomes) == {1: (lock, os.getpid())}
    assert "only this process" in said[0]


@pytest.mark.slow
def test_a_cluster_is_waited_for_and_all_its_late_workers_are_used(folder, monkeypatch):
    from distributed import LocalCluster, get_worker

    def meet(task):
        Path(f"worker-{get_worker().name}").touch()
        deadline = time.monotonic() + 30
        while len(os.listdir()) < 8 and time.monotonic() < deadline:
            time.sleep(0.05)
        return len(os.listdir())

    monkeypatch.setattr(workers, "COUNT_SECONDS", 0.1)
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
        "protocol": "tcp",
    }
    said = []
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster,
        ThreadPoolExecutor() as thread,
    ):
        pool = Workers(scheduler=cluster.scheduler_address, say=said.append)
        outcomes = thread.submit(lambda: dict(pool.run(meet, range(40))))
        wait_until(lambda: said)
        cluster.scale(1)
        wait_until(os.listdir)
        cluster.scale(8)
        assert set(outcomes.result(120).values()) == {8}
    assert said == [f"Waiting for workers to join the scheduler at {cluster.scheduler_address}."]


@pytest.mark.slow
def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(workers, "CLUSTER_TIMEOUT", 0.2)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(MusumError, match=f"no Dask scheduler .* {address}"):
        list(Workers(scheduler=address).run(abs, [1]))
