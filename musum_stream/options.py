"""The table of options: each one's name, parser, default and help, and the commands that take it.

The commands, the station list, `Plan` and the key of a batch's cache are all made from this table.
An option that only one command has may be declared in that command.
"""

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from musum_stream.core.settings import DEFAULT_FRAME, MAX_CHANNELS, MAX_CLIP, MAX_DURATION, MIN_CLIP
from musum_stream.errors import UsageError
from musum_stream.parsers import (
    Parser,
    conditions,
    host_and_port,
    mute_periods,
    parse_number,
    parse_whole,
    seconds,
    switch,
    target_rate,
    texts,
    unchanged,
    whole_number,
    within,
    word,
)
from musum_stream.units import parse_size

Time: TypeAlias = float | str  # seconds, or text such as "90s" or "1h30m"
Size: TypeAlias = int | str  # bytes, or text such as "50G"
Rate: TypeAlias = int | str  # Hz, or "native"


@dataclass(frozen=True)
class Option:
    name: str  # in Python and in a station list. The command line writes - for _.
    parse: Parser
    placeholder: str  # what --help shows for the value. A switch has none.
    help: str
    commands: str = ""  # only if they are not those of its group
    default: Any = None  # a tuple, if the option may be given several times
    flags: tuple[str, ...] = ()  # only if they are not just --name
    is_secret: bool = False
    help_in: dict[str, str] = field(default_factory=dict)  # by command, if it needs other words

    @property
    def is_switch(self) -> bool:
        return not self.placeholder

    @property
    def is_repeated(self) -> bool:
        return isinstance(self.default, tuple)

    def read(self, value: Any, shown_as: str | None = None) -> Any:
        """Parse and check a value. An error calls the option `shown_as`, or its name."""
        if value is None:
            return self.default
        try:
            return self.parse(value)
        except ValueError as error:
            raise UsageError(f"{shown_as or self.name}: {error}") from None


def group(commands: str, *options: Option) -> list[Option]:
    """Give options the commands that take them. "station" is an entry of the station list."""
    return [replace(option, commands=option.commands or commands) for option in options]


# The keys are the headings of --help.
GROUPS = {
    "The summary": group(
        "summarize station batch merge",
        Option(
            "duration",
            seconds(0.001, MAX_DURATION),
            "TIME",
            "The summary's length, such as 5, 90s or 10m. By default it is a quarter of the "
            "sound, but at least 3 s and at most 30 s.",
            flags=("-d", "--duration"),
        ),
        Option(
            "method",
            unchanged,
            "NAME",
            "How the audio is chosen. Use refined (the default) for frame statistics such as "
            "MFCCs, excerpts for networks and listeners, and highlights for rare sounds. "
            "gaussian and gaussian-no-shift "
            "are the paper's samplers. The baselines are crops, random-crops, beginning, "
            "middle, end, avs, random, even, lexrank, grasshopper, lsa, mmr and support-sets.",
        ),
        Option(
            "embedder",
            unchanged,
            "MODULE:NAME|hf:NAME",
            "The network that will analyse the summary: an ms.Embedder in a module of yours, "
            "or a Hugging Face model.",
            commands="summarize station batch merge compare evaluate similar",
        ),
        Option(
            "clip",
            seconds(MIN_CLIP, MAX_CLIP),
            "TIME",
            "Make every piece exactly this long, and join them with hard "
            "cuts, for a tool that cuts audio into windows of this length. The summary's length "
            "is rounded down to whole clips.",
        ),
        Option(
            "seed",
            whole_number(0, 2**63 - 1),
            "N",
            "The same audio, options and seed always give the same summary.",
            commands="summarize station batch merge evaluate",
            default=0,
        ),
        Option(
            "target_sr",
            target_rate,
            "HZ",
            "The sample rate of the analysis and the summary, or native to keep the source's. "
            "By default it is 22050, or an embedder's rate if that is higher. A file or a pipe "
            "with a rate under 22050 keeps it.",
            commands="summarize station batch compare",
        ),
        Option(
            "frame",
            seconds(0.005, 2),
            "TIME",
            "The length of the frames that the audio is cut into for analysis.",
            commands="summarize station batch compare",
            default=DEFAULT_FRAME,
        ),
        Option(
            "keep_channels",
            switch,
            "",
            "Give the summary the source's channels, instead of their mix. The source is read "
            "twice, so it must be a file. Add --target-sr native to keep its rate too.",
            commands="summarize batch",
            default=False,
        ),
        Option(
            "skim",
            switch,
            "",
            "Save time on a long file by decoding only short stretches from all over it. The "
            "summary is slightly worse, and its KL is an estimate.",
            commands="summarize batch",
            default=False,
        ),
    ),
    "Output": group(
        "summarize station batch merge",
        Option(
            "out",
            unchanged,
            "FILE",
            "A .wav, .flac or .opus file, or - for standard output. By default it is "
            "NAME.summary.wav.",
            commands="summarize station",
            flags=("-o", "--out"),
        ),
        Option(
            "encoding",
            word,
            "NAME",
            "wav16, flac16, wav (32-bit float), flac (24-bit) or opus. By default the file's "
            "suffix decides, and 16 bits are written unless the audio needs more.",
        ),
        Option(
            "overwrite",
            switch,
            "",
            "Overwrite any existing output file. The input is never overwritten.",
            commands="summarize station batch merge report",
            default=False,
            help_in={"report": "Replace the files even if they are not a report."},
        ),
        Option(
            "as_json",
            switch,
            "",
            "Write events to standard output as JSON, one object on each line.",
            commands="summarize watch merge compare info devices similar",
            default=False,
            flags=("--json",),
        ),
    ),
    "Reading the source": group(
        "summarize station compare",
        Option(
            "channel",
            whole_number(1, MAX_CHANNELS),
            "N",
            "Use only this channel, counted from 1. By default all channels are mixed.",
            commands="summarize station batch compare similar",
        ),
        Option(
            "track",
            whole_number(1, MAX_CHANNELS),
            "N",
            "Use this audio track, counted from 1, instead of the default one.",
        ),
        Option(
            "start",
            seconds(0),
            "TIME",
            "Begin this far into the source.",
            commands="summarize station compare similar",
            default=0.0,
        ),
        Option(
            "stop_after",
            seconds(),
            "TIME",
            "Stop after this much audio.",
            commands="summarize station compare similar",
        ),
        Option(
            "header",
            texts,
            "'NAME: VALUE'",
            "Send this HTTP header when requesting a URL.",
            default=(),
            is_secret=True,
        ),
    ),
    "Raw PCM with no header": group(
        "summarize station compare",
        Option("rate", within(parse_whole, 1000, 768_000, "Hz"), "HZ", "Its sample rate."),
        Option("channels", whole_number(1, MAX_CHANNELS), "N", "Its number of channels."),
        Option(
            "format",
            word,
            "NAME",
            "FFmpeg's name for its samples, such as u8, f32be or mulaw. By default it is s16le.",
        ),
    ),
    "Dating recordings": group(
        "summarize station",
        Option(
            "start_time",
            unchanged,
            "ISO",
            "When a single file's recording began, such as 2027-05-03T01:30.",
        ),
        Option(
            "time_from_name",
            unchanged,
            "PATTERN",
            "Read that time from each file's name, with strptime codes such as %Y%m%d_%H%M%S. "
            "An archive finds the usual forms by itself, unless this is none.",
        ),
        Option(
            "tz",
            unchanged,
            "ZONE",
            "The time zone of those times, such as Asia/Tokyo or +09:00. By default it is UTC. "
            "An archive first tries the source's stored zone, and the files' metadata.",
            commands="summarize station report",
            help_in={
                "report": "The time zone of all times. By default each source has the one that it "
                "was archived with, or else UTC."
            },
        ),
    ),
    "Long runs": group(
        "summarize station",
        Option(
            "every",
            seconds(),
            "TIME",
            "Write the summary each time that this much more audio has arrived. If --out has "
            "{index} or strftime codes, each summary gets a file of its own.",
        ),
        Option(
            "max_kl",
            within(parse_number, 0.001, 10**6, "nats"),
            "KL",
            "Write the summary once there is twice its length of sound, and again whenever the "
            "stream's KL from it passes this value.",
        ),
        Option(
            "window",
            seconds(),
            "TIME",
            "Make a separate summary of each period of this length. --out and --state are "
            "then templates, with strftime codes (in UTC) or {index}.",
        ),
        Option(
            "state",
            unchanged,
            "FILE",
            "Save progress in this file, and resume from it if it exists.",
        ),
    ),
    "Archive": group(
        "summarize station",
        Option(
            "archive",
            unchanged,
            "FOLDER",
            "Keep every window's summary and statistics in this folder, for musum report.",
        ),
        Option(
            "name",
            unchanged,
            "NAME",
            "The source's name in the archive. By default it is the files' prefix, the recorder's "
            "serial number, or the folder's name.",
            commands="summarize",
        ),
        Option(
            "highlights",
            whole_number(0, 20),
            "N",
            "Also keep up to this many of each window's sounds that stand out, which are likely to "
            "include any speech. A source remembers its number. By default it is 6 for a new "
            "source of files whose method is excerpts, and otherwise 0.",
        ),
        Option(
            "keep",
            seconds(),
            "TIME",
            "Delete summaries and highlights when they are this old, such as 90d. Their rows stay.",
        ),
        Option(
            "max_disk",
            within(parse_size, 1, 2**62, "bytes"),
            "SIZE",
            "Delete the oldest summaries and highlights when they exceed this size, such as 50G.",
        ),
    ),
    "Alerts and monitoring": group(
        "summarize station",
        Option(
            "dead_air",
            seconds(),
            "TIME",
            "Raise an alert after this long without sound.",
            default=20.0,
        ),
        Option(
            "dead_level",
            within(parse_number, -119, 0, "dBFS"),
            "DBFS",
            "Audio below this level counts as dead air. By default that is -50, but for dated "
            "recordings in an archive only digital silence raises an alert.",
            commands="summarize station report",
            help_in={
                "report": "Audio below this level counts as dead air. By default, dated recordings "
                "are judged against their own quiet hours, and a live source by its alerts."
            },
        ),
        Option(
            "on_alert",
            unchanged,
            "COMMAND",
            "Run this command for each alert, with the alert's JSON on its standard input.",
            is_secret=True,
        ),
        Option(
            "notify",
            texts,
            "URL",
            "Send alerts to this Apprise URL.",
            default=(),
            is_secret=True,
        ),
        Option(
            "mute",
            mute_periods,
            "PERIOD",
            "Record alerts but tell nobody during this period, such as 'Sun 02:00-04:00' or "
            "'2026-05-03 22:00-23:30'. Its times are in --tz, or else in the computer's zone.",
            default=(),
        ),
        Option(
            "serve",
            host_and_port,
            "[HOST:]PORT",
            "Serve a live page and Prometheus metrics. HOST is 127.0.0.1 unless you give one, "
            "such as 0.0.0.0 in a container.",
            commands="summarize watch",
        ),
    ),
    "The task to evaluate": group(
        "evaluate",
        Option("classify", unchanged, "COLUMN", "Predict the classes in this column."),
        Option("regress", unchanged, "A,B", "Predict the numbers in these columns."),
        Option(
            "group",
            unchanged,
            "COLUMN",
            "Keep tracks that share a value here, such as an artist, in the same fold.",
        ),
        Option(
            "split",
            unchanged,
            "COLUMN",
            "Use the train and test split, or the folds, in this column.",
        ),
    ),
    "The set-ups to compare": group(
        "evaluate",
        Option("methods", unchanged, "A,B", "The methods to try.", default="all"),
        Option("durations", unchanged, "T,T", "The summary lengths.", default="5,15,30"),
        Option("frames", unchanged, "T,T", "The frame lengths.", default=DEFAULT_FRAME),
        Option(
            "vocabulary",
            unchanged,
            "R,R",
            "For the phrase rankers: the number of distinct terms, as a share of all terms.",
            default=0.1,
        ),
    ),
    "Reading a table": group(
        "batch evaluate",
        Option(
            "path",
            unchanged,
            "TEMPLATE",
            "Build each file's path from its row's columns, as in 'genres/{label}/{filename}' "
            "or '{track_id:06}.mp3'.",
        ),
        Option(
            "where",
            conditions,
            "COLUMN=VALUE",
            "Use only the rows that have this value.",
            default=(),
        ),
        Option(
            "times",
            unchanged,
            "START,END|none",
            "The columns that say where in its file each row starts and ends, or none to use "
            "whole files. By default they are the columns start and end, if there are any.",
        ),
    ),
    "Workers": group(
        "batch evaluate",
        Option(
            "jobs",
            whole_number(1, 4096),
            "N",
            "The number of worker processes. By default there is one for each core.",
        ),
        Option(
            "scheduler",
            unchanged,
            "ADDRESS",
            "Use the Dask cluster at this address. It must share this file system.",
        ),
    ),
}
OPTIONS = {option.name: option for group in GROUPS.values() for option in group}


def options_of(command: str) -> dict[str, Option]:
    return {name: each for name, each in OPTIONS.items() if command in each.commands.split()}
