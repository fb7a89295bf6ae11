"""models.npz, which holds the model of each source in a batch. docs/similarity.md describes it."""

import base64
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from musum_stream.core.arrays import Floats
from musum_stream.core.features import BANDS
from musum_stream.core.similarity import ROWS_AT_ONCE, model_vectors
from musum_stream.core.statistics import Statistics
from musum_stream.datasets.batch.manifest import Manifest
from musum_stream.datasets.tables.table import Row
from musum_stream.formats.files import atomic_write
from musum_stream.formats.models import decode_model, encode_model
from musum_stream.formats.result_cache import ResultCache, fingerprint
from musum_stream.library.options import SummaryOptions

MODELS = "models.npz"
VERSION = 1
CACHE_KEY = ["models"]  # no summary's name is a list


def pack_model(source: Statistics, embedding: Floats | None, sr: int = 0) -> Row:
    """Return a source's model as JSON for the batch's cache, from which the file is written.

    `sr` is the source's own sample rate, if that is known.
    """
    numbers = b"" if embedding is None else embedding.astype("<f4").tobytes()
    return {
        "target_sr": source.settings.target_sr,
        "source_sr": sr,
        "count": source.model.count,
        "gaussian": base64.b64encode(encode_model(source.model) or b"").decode(),
        "embedding": base64.b64encode(numbers).decode(),
    }


def discard_models(out: Path, cache: ResultCache) -> None:
    """Delete the file before any summary changes, so that a killed run leaves no outdated one."""
    if _is_ours(out / MODELS, cache):
        (out / MODELS).unlink(missing_ok=True)


def _is_ours(file: Path, cache: ResultCache) -> bool:
    """A folder may have been copied without its hidden cache, so the arrays' names count too."""
    if cache.get(CACHE_KEY):
        return True
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as npz:
        return {"version.npy", "output.npy", "scatter.npy", "vector.npy"} <= {*npz.namelist()}
    return False


def update_models(
    manifest: Manifest, out: Path, cache: ResultCache, options: SummaryOptions
) -> str | None:
    """Write the file from the cache, unless it is current. Return a note, if any."""
    file = out / MODELS
    if os.path.lexists(file) and not _is_ours(file, cache):
        return f"no batch wrote {MODELS}, so it was left as it is. Move it to use musum similar."
    facts: Row = {"frame": options.frame}
    if options.embedder:
        facts |= {"embedder": options.embedder.name, "embedder_id": options.embedder.identity}
    digest, longest_name = xxhash.xxh3_64(str(facts).encode()), 0
    for name, key in manifest.models():
        digest.update(f"{key}\0".encode())
        longest_name = max(longest_name, len(name))
    if not longest_name:
        discard_models(out, cache)
    elif cache.get(CACHE_KEY) != [VERSION, digest.hexdigest(), fingerprint(file)]:
        cache.put(CACHE_KEY, [VERSION])  # claims the name, in case this run is killed
        models = ((name, cache.get(key)["model"]) for name, key in manifest.models())
        write_models(file, models, longest_name, facts)
        cache.put(CACHE_KEY, [VERSION, digest.hexdigest(), fingerprint(file)])
    return None


def write_models(
    file: Path, models: Iterable[tuple[str, Row]], longest_name: int, facts: Mapping[str, Any]
) -> None:
    """Write packed models, each with its summary's name, and `facts` that hold for them all.

    numpy's `savez` needs whole arrays in memory, so each is gathered in a temporary file instead.
    """
    remaining, count = iter(models), 0
    with atomic_write(file) as binary, zipfile.ZipFile(binary, "w") as npz, ExitStack() as stack:
        parts, examples = {}, {}
        while some := list(islice(remaining, ROWS_AT_ONCE)):
            count += len(some)
            examples = _arrays(some, longest_name, "embedder" in facts)
            for name, array in examples.items():
                if name not in parts:
                    parts[name] = stack.enter_context(tempfile.TemporaryFile(dir=file.parent))
                parts[name].write(array.tobytes())
        for name, value in {"version": VERSION, **facts}.items():
            with npz.open(f"{name}.npy", "w") as member:
                np.save(member, value)
        for name, array in examples.items():
            shape = count, *array.shape[1:]
            header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
            with npz.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                parts[name].seek(0)
                shutil.copyfileobj(parts[name], member)


def _arrays(
    models: Sequence[tuple[str, Row]], longest_name: int, has_embedder: bool
) -> dict[str, NDArray[Any]]:
    names, packed = zip(*models, strict=True)
    blobs = [base64.b64decode(each["gaussian"]) for each in packed]
    counts = [each["count"] for each in packed]
    numbers = np.array([np.frombuffer(blob, "<f8") for blob in blobs])
    arrays = {
        "output": np.array(names, f"U{longest_name}"),
        "target_sr": np.array([each["target_sr"] for each in packed], np.int64),
        "source_sr": np.array([each.get("source_sr", 0) for each in packed], np.int64),
        "count": np.array(counts, np.int64),
        "mean": numbers[:, :BANDS],
        "scatter": numbers[:, BANDS:],
        "vector": model_vectors([*map(decode_model, counts, blobs)]),
    }
    if has_embedder:
        embeddings = (base64.b64decode(each["embedding"]) for each in packed)
        arrays["embedding"] = np.array([np.frombuffer(each, "<f4") for each in embeddings])
    return arrays
