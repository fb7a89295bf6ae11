"""Workers on this machine, and on a real Dask cluster of two processes."""

import csv
import logging
import os
import signal
from itertools import count, islice
from pathlib import Path

import dask
import pytest
from distributed import LocalCluster
from programs import free_port, musum

from musum_stream import summarize
from musum_stream.errors import MusumError
from musum_stream.offline import workers
from musum_stream.offline.workers import DIED, Failure, Workers


@pytest.fixture(scope="module")
def scheduler():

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


@pytest.mark.parametrize("where", [1, 2, "cluster"])
def test_a_worker_that_dies_or_raises_fails_its_own_task_only(where, request):
    def work(number):
        if number == 2:
            os.kill(os.getpid(), signal.SIGKILL)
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


def test_a_cluster_writes_the_same_summaries(scheduler, labelled, folder):
    assert (
        musum("batch", labelled, "-o", "out", "--method", "gaussian", "--scheduler", scheduler).code
        == 0
    )
    for source in labelled.parent.glob("*.wav"):
        assert (
            Path("out", source.name).read_bytes() == summarize(source, method="gaussian").to_wav()
        )


def test_a_cluster_evaluates_to_the_same_loss(scheduler, labelled, folder):
    options = ["--methods", "gaussian", "--durations", 3, "--scheduler", scheduler]
    assert musum("evaluate", labelled, "-o", "out", *options).code == 0
    _, row = csv.DictReader(Path("out/results.csv").read_text().splitlines())
    losses = [summarize(source, 3, "gaussian").kl for source in labelled.parent.glob("*.wav")]
    assert float(row["kl"]) == pytest.approx(sum(losses) / 12)


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(workers, "CLUSTER_TIMEOUT", 0.2)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(MusumError, match=f"no Dask scheduler .* {address}"):
        list(Workers(scheduler=address).run(abs, [1]))
