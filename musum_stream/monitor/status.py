"""What the pages show: each station's health, figures and history."""

import math
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from musum_stream.alerts.kinds import FAULTS, KINDS, Incident, incidents
from musum_stream.core.difference import spectrum_of
from musum_stream.core.features import BANDS, mel_edges
from musum_stream.core.gaussian import Gaussian
from musum_stream.events import bare_cause
from musum_stream.monitor.stats import STEPS, RunStats
from musum_stream.monitor.supervisor import Station
from musum_stream.periods import end_of_periods, parse_periods
from musum_stream.run import Run
from musum_stream.run.session import Session

Json: TypeAlias = dict[str, Any]


class Badge(NamedTuple):
    label: str
    tone: Literal["bad", "warn", "idle", "good"]
    lasts: bool = False  # the page says "since", and not "at"


MOMENTARY = {name: kind for name, kind in KINDS.items() if not kind.is_fault}
# The most serious comes first.
STATES = {
    "stopping": Badge("Stopping", "idle"),
    "failed": Badge("Failed", "bad"),
    **{kind.name: Badge(kind.label.capitalize(), "bad", lasts=True) for kind in FAULTS},
    "down": Badge("Source down", "bad", lasts=True),
    "stalled": Badge("Not listening", "bad", lasts=True),
    "failing": Badge("Errors", "warn"),
    **{name: Badge(kind.label.capitalize(), "warn") for name, kind in MOMENTARY.items()},
    "starting": Badge("Connecting", "idle"),
    "listening": Badge("Listening", "good"),
    "finished": Badge("Finished", "idle"),
}
MUTABLE = {*KINDS, "down"}  # the states that are expected during planned downtime
RECENT = 600.0  # seconds for which an error or a change marks its station
STALE = 10.0  # seconds without a status after which musum itself must have stalled
SPARK_POINTS = 72


@dataclass(frozen=True)
class Health:
    state: str  # a key of STATES
    since: datetime | None = None
    cause: str | None = None
    is_muted: bool = False

    @property
    def rank(self) -> tuple[int, int]:
        """The most serious has the lowest. What is muted comes after all real trouble."""
        order = list(STATES)
        return order.index("starting" if self.is_muted else self.state), order.index(self.state)

    def to_json(self) -> Json:
        badge = STATES[self.state]._replace(tone="idle") if self.is_muted else STATES[self.state]
        cause = self.cause and self.cause.rstrip(".")
        return {"state": self.state, **badge._asdict(), "since": self.since, "cause": cause}


@dataclass(frozen=True)
class StationView:
    name: str
    run: Run | Station
    stats: RunStats
    is_stopping: bool = False  # musum has been told to stop, and is writing its last summaries

    def health(self, now: datetime) -> Health:
        return self._conditions(now)[0]

    def _conditions(self, now: datetime) -> list[Health]:
        """Return all that is true of the station, with the most serious first."""
        stats, session = self.stats, self.run.session
        status = stats.status
        if self.is_stopping:
            return [Health("stopping")]
        if ending := stats.ending:
            return [Health("failed" if ending.cause else "finished", ending.time, ending.cause)]
        if (
            status
            and (now - status.time).total_seconds() > STALE
            and session
            and session.source.live
        ):
            return [Health("stalled", status.time, "musum has not looked at this source")]
        found = [Health("listening" if self.run.heard else "starting")]
        for name, fault in stats.faults.items():
            found.append(Health(name, fault.since, fault.causes[-1] if fault.causes else None))
        for alert in reversed(stats.alerts.copy()):
            if (now - alert.time).total_seconds() < RECENT and alert.kind in MOMENTARY:
                found.append(Health(alert.kind, alert.time, alert.cause))
        if status and status.trouble:
            found.append(Health("down", stats.last_audio, status.trouble))
        if (error := stats.error) and (now - error.time).total_seconds() < RECENT:
            found.append(Health("failing", error.time, error.message))
        if self._mute(now):
            found = [replace(each, is_muted=each.state in MUTABLE) for each in found]
        return sorted(found, key=lambda health: health.rank)

    def _mute(self, now: datetime) -> Json | None:
        """Return when the mute ends, if there is one. It may have no end."""
        plan = self.run.plan
        local = datetime.fromtimestamp(now.timestamp(), plan.zone)
        until = end_of_periods(parse_periods(plan.mute), local)
        return None if until == local else {"until": until}

    def row(self, now: datetime) -> Json:
        """Return what a row of the list needs."""
        stats, (health, *others) = self.stats, self._conditions(now)
        status = stats.status
        is_down = bool(status and status.trouble and not stats.ending)
        return {
            "source": self.name,
            **health.to_json(),
            "other_faults": [each.to_json() for each in others if each.state in stats.faults],
            "mute": self._mute(now),
            "title": None if is_down else stats.title,
            "heard": self.run.heard,
            "status": status and status.to_dict(),
            "levels": stats.series("medium", SPARK_POINTS)[:, 1].round().tolist(),
            "gaps": stats.counts["gap"],
            "missed": stats.missed,
            # A gap is reported only once it has ended.
            "gap_since": stats.last_audio if is_down else None,
        }

    def details(self, now: datetime, span: str) -> Json:
        stats, session = self.stats, self.run.session
        summarizer = session.summarizer if session else None
        return self.row(now) | {
            "series": [list(map(_rounded, row)) for row in stats.series(span).tolist()],
            "step": STEPS[span],
            "spectra": _spectra(session) if session else None,
            "alerts": [_incident(each, stats) for each in incidents(stats.alerts.copy())],
            "events": [event.to_dict() for event in stats.others],
            "written": list(map(asdict, stats.written.copy())),
            "has_windows": bool(self.run.plan.window or self.run.plan.archive),
            "covered": summarizer.heard if summarizer else 0,
            "last_full": stats.last_full and asdict(stats.last_full),
        }


def overview(stations: list[StationView], now: datetime) -> list[Json]:
    """Return a row for each station: those in trouble first, and otherwise in the list's order."""
    return [each.row(now) for each in sorted(stations, key=lambda each: each.health(now).rank)]


def _incident(incident: Incident, stats: RunStats) -> Json:
    """Return a row of the log. A fault with no `end` and no `lasts` outlived its run."""
    kind, cause, unwatched = incident.kind, incident.cause, incident.last.unwatched
    fault = stats.faults.get(kind.name)
    if fault and not incident.end and abs(fault.since - incident.start).total_seconds() < 1:
        cause, unwatched = fault.cause or cause, fault.unwatched
    else:
        fault = None
    return {
        "kind": kind.name,
        "label": kind.label.capitalize(),
        "end_label": kind.end_label,
        "start": incident.start,
        "end": incident.end,
        "cause": bare_cause(cause) if cause else f"the level was {incident.first.level:.0f} dBFS",
        "unwatched": unwatched,
        "lasts": bool(fault and not stats.ending),
    }


def _rounded(value: float) -> float | None:
    return round(value, 4) if math.isfinite(value) else None


def _spectra(session: Session) -> Json | None:
    summarizer, latest = session.summarizer, session.latest_model
    if summarizer is None or not (model := summarizer.model).count:
        return None
    return {
        "hz": mel_edges(summarizer.settings.target_sr, BANDS)[1:-1].tolist(),
        "stream": _bands(model),
        "summary": _bands(latest) if latest else None,
    }


def _bands(model: Gaussian) -> dict[str, list[float]]:
    mean, spread = spectrum_of(model).tolist()
    return {"mean": mean, "spread": spread}
