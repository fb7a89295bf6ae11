"""Prometheus metrics. They need no token, so they name no URL, no file and no title."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from musum_stream.alerts.kinds import ALERT_NAMES, FAULTS
from musum_stream.monitor.status import StationView

Reading = Callable[[StationView], float | None]


def _status(name: str) -> Reading:
    return lambda each: None if each.stats.ending else getattr(each.stats.status, name, None)


def _has_fault(name: str) -> Reading:
    return lambda each: name in each.stats.faults


def _is_up(each: StationView) -> bool:
    status = each.stats.status
    is_running = each.health(datetime.now(UTC)).state not in ("failed", "finished", "stalled")
    return bool(is_running and each.run.heard and not (status and status.trouble))


def _last_summary(each: StationView) -> float | None:
    return written[-1].time.timestamp() if (written := each.stats.written) else None


COUNTERS: list[tuple[str, str, Reading]] = [
    ("heard_seconds", "Audio heard in this run.", lambda each: each.run.heard),
    ("gaps", "Gaps in the audio.", lambda each: each.stats.counts["gap"]),
    ("gap_seconds", "Audio missed, in gaps of known length.", lambda each: each.stats.missed),
    ("summaries", "Summaries written.", lambda each: each.stats.counts["summary"]),
    ("errors", "Failed writes, commands and messages.", lambda each: each.stats.counts["error"]),
]
GAUGES: list[tuple[str, str, Reading]] = [
    ("source_up", "1 while the source is connected and sending audio.", _is_up),
    *((kind.name, f"1 during {kind.label}.", _has_fault(kind.name)) for kind in FAULTS),
    ("level_dbfs", "Level of the latest audio.", _status("level")),
    ("kl_nats", "KL from the stream to its latest summary.", _status("kl")),
    ("drift_nats", "KL between the last 30 s and the stream, both ways.", _status("drift")),
    ("last_summary_timestamp_seconds", "When one was last written.", _last_summary),
]


class Metrics(Collector):
    """Stations have a label. A lone run has none, since its name is that of its source."""

    def __init__(self, stations: list[StationView], are_named: bool) -> None:
        self._names = ["station"] if are_named else []
        self._stations = [([each.name] if are_named else [], each) for each in stations]

    def collect(self) -> Iterator[Metric]:
        for kind, readings in (CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES):
            for name, text, read in readings:
                family = kind(f"musum_{name}", text, labels=self._names)
                for labels, each in self._stations:
                    if (value := read(each)) is not None:
                        family.add_metric(labels, value)
                yield family
        alerts = CounterMetricFamily(
            "musum_alerts", "Alerts raised.", labels=[*self._names, "kind"]
        )
        for labels, each in self._stations:
            for alert in ALERT_NAMES:
                alerts.add_metric([*labels, alert], each.stats.counts[alert])
        yield alerts
