"""What a batch tells its user at the end."""

import re
from collections import Counter

from musum_stream.datasets.batch.manifest import VERSION_COLUMN, Manifest
from musum_stream.datasets.rows import Rows
from musum_stream.datasets.tables.collection import Collection
from musum_stream.datasets.tables.table import as_text, column_key
from musum_stream.units import format_size

# Each note follows the number of rows that it concerns.
COUNTED = {
    "other_options": "summaries were made with other options, and cannot be made again without "
    "their sources.",
    "model_of_summary": "models describe a summary in place of its missing source.",
    "gaps": "of the tracks could be read only in part. See the gaps column.",
    "read_error": "of those met a read error. Run the same command to try them again.",
    "not_utf8": "of the sources have names that are not UTF-8, which the manifest's path column "
    "cannot hold. In a summary's name, such a byte is written like %E9.",
}
_TRANSCRIPT = re.compile(r"transcri|\b(sentence|text|utterance|lyric|subtitle|phoneme|word)s?\b")
_ABOUT_A_TRANSCRIPT = re.compile(r"\b(id|domain|path|file|source|type)$")
_WORDS = re.compile(r"[^\W\d]\S* +\S*[^\W\d]|[^\0-\x7f]{2}")  # Chinese has no spaces


def add_notes(manifest: Manifest, collection: Collection, rows: Rows) -> None:
    """Add the failures to `rows`, and a note for each thing that is unusual."""
    counts: Counter[str] = Counter()
    versions: Counter[str] = Counter()
    first_notice, has_shortened = "", False
    for track, result in manifest.outcomes():
        counts.update(key for key in (*COUNTED, "notices") if result.get(key))
        if result.get("notices") and not first_notice:
            first_notice = f"{track}: {result['notices']}"
        if result["status"] == "failed":
            rows.add_failure(str(track), result["error"])
        else:
            versions[result[VERSION_COLUMN]] += 1
            has_shortened |= result["duration"] < 0.95 * (result.get("length") or result["heard"])
    if missing := manifest.count_missing():
        rows.notes.append(
            f"{missing:,} of the sources are missing. Their summaries and labels are kept."
        )
    rows.notes += [f"{counts[key]:,} {note}" for key, note in COUNTED.items() if counts[key]]
    if first_notice:
        others = counts["notices"] - 1
        rows.notes.append(first_notice + f" The notices column has {others:,} more." * bool(others))
    if len(versions) > 1:
        listed = ", ".join(f"{count:,} by {version}" for version, count in sorted(versions.items()))
        rows.notes.append(
            f"this folder mixes summaries by several releases, which may choose other audio: "
            f"{listed}. See the {VERSION_COLUMN} column."
        )
    if has_shortened and (titles := _transcript_columns(collection)):
        rows.notes.append(
            f"the text in {', '.join(map(repr, titles))} seems to be a transcript of the whole "
            "track. It is copied as it is, and no longer matches the audio of a summary."
        )


def _transcript_columns(collection: Collection) -> list[str]:
    """Return the columns that are named like a transcript and hold words, not numbers or ids."""
    sample = collection.sample()
    return [
        title
        for column, title in enumerate(collection.table.header)
        if _TRANSCRIPT.search(key := column_key(title))
        and not _ABOUT_A_TRANSCRIPT.search(key)
        and any(_WORDS.search(as_text(track.cells[column])) for track in sample)
    ]


def size_change(before: int, after: int, encoding: str) -> str:
    if not (before and after):
        return ""
    ratio = before / after
    change = f"{ratio:,.1f} times smaller" if ratio >= 1 else f"{1 / ratio:,.1f} times larger"
    smaller = "" if encoding in ("flac16", "opus") else ", or --encoding flac16"
    advice = f" Try a shorter -d{smaller}." if ratio < 2 else ""
    return f"\n{format_size(before)} became {format_size(after)}: {change}.{advice}"
