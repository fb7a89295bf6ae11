"""Prometheus metrics. They need no token, so they name no source and no file."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from musum_stream.run import Run
from musum_stream.web.history import History


class Metrics(Collector):
    def __init__(self, run: Run, history: History) -> None:
        self._run = run
        self._history = history

    def collect(self) -> Iterator[Metric]:
        history = self._history
        counts, status = history.counts, history.status
        for name, text, total in [
            ("heard_seconds", "Audio heard in this run.", self._run.heard),
            ("gaps", "Gaps in the audio.", counts["gap"]),
            ("gap_seconds", "Audio missed, in gaps of known length.", history.missed),
            ("summaries", "Summaries written.", counts["summary"]),
            ("errors", "Failed writes and alert commands.", counts["error"]),
        ]:
            yield CounterMetricFamily(f"musum_{name}", text, value=total)
        alerts = CounterMetricFamily("musum_alerts", "Alerts raised.", labels=["kind"])
        for kind in ("dead_air", "recovered", "change"):
            alerts.add_metric([kind], counts[kind])
        yield alerts
        level, kl, drift = (status.level, status.kl, status.drift) if status else (None,) * 3
        for name, text, value in [
            ("dead_air", "1 during a spell of dead air.", history.is_dead_air),
            ("level_dbfs", "Level of the latest audio.", level),
            ("kl_nats", "KL from the stream to its latest summary.", kl),
            ("drift_nats", "KL between the last 30 s and the stream, both ways.", drift),
            ("last_summary_timestamp_seconds", "When one was last written.", history.last_summary),
        ]:
            yield GaugeMetricFamily(f"musum_{name}", text, value=value)
