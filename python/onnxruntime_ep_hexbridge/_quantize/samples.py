"""Reading and checking the samples, which then wait on disk, so that memory does not grow with their number."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from onnxruntime_ep_hexbridge._choices import PathLike
from onnxruntime_ep_hexbridge._errors import HexbridgeError, UsageError
from onnxruntime_ep_hexbridge._model.input_files import InputItem, input_paths
from onnxruntime_ep_hexbridge._model.inputs import read_files
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._model.shapes import resolve_shapes
from onnxruntime_ep_hexbridge._notices import Listener, ShowText, as_lines, ignore, listening, note
from onnxruntime_ep_hexbridge._quantize.operators import Interval, extremes, hull
from onnxruntime_ep_hexbridge._runner.sessions import Array, Feed, save_arrays
from onnxruntime_ep_hexbridge._text import count, some

SampleSource = PathLike | Iterable[Mapping[str, ArrayLike] | PathLike | np.ndarray[Any, Any]]

FEWEST, FEWEST_TO_TRUST = 4, 16
MOST_SET_ASIDE = 64
_MOST_NOTES = 3


@dataclass(frozen=True)
class Sample:
    label: str  # what the user knows it by
    file: Path
    digest: bytes
    size: int  # the elements of all its inputs

    def load(self) -> Feed:
        return load_arrays(self.file)

    def through(self, run: Callable[[Feed], Feed]) -> Feed:
        """The outputs of the float model, or of a variant of it. If it fails, the sample is at fault."""
        try:
            return run(self.load())
        except HexbridgeError as error:
            raise UsageError(f"the model does not run on {self.label}: {error}") from None


@dataclass
class Samples:
    calibrating: list[Sample]
    set_aside: list[Sample]
    ranges: dict[str, Interval]  # of each input that they give; with 0, and (0, 0) unless it holds floats
    with_minus_infinity: dict[str, str]  # by input, the label of a sample
    files: list[Path]  # the user's, which were read


def load_arrays(file: Path) -> Feed:
    with np.load(file) as arrays:
        return dict(arrays)


def token_flags(feed: Feed) -> Array | None:
    """Which of [batch, token] are not padding, if one input is named as a mask and looks like one."""
    masks = [a for name, a in feed.items() if "mask" in name.lower() and a.ndim == 2 and a.dtype.kind in "fiub"]
    return masks[0] == 1 if len(masks) == 1 and np.isin(masks[0], (0, 1)).all() and masks[0].any() else None


def files_in(folder: Path) -> list[Path]:
    """The samples in a folder: each .npz or .npy file, and each folder of ONNX test data."""
    if not folder.is_dir():
        if not folder.exists():
            raise UsageError(f"there is no folder {folder}")
        raise UsageError(f"{folder} is one file. The samples are a folder, with an .npz file for each.")
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    found = [e for e in entries if (any(e.glob("input_*.pb")) if e.is_dir() else e.suffix.lower() in (".npz", ".npy"))]
    if not found and any(folder.glob("input_*.pb")):
        return [folder]
    if not found:
        held = f" It holds {some([entry.name for entry in entries], 3)}." if entries else ""
        raise UsageError(f"{folder} holds no samples: no .npz or .npy file, and no folder with an input_0.pb.{held}")
    if others := [entry.name for entry in entries if entry not in found and entry.suffix.lower() != ".onnx"]:
        note(f"These are not samples, and are left out: {some(others, 3)}.")
    return found


def _items(source: SampleSource) -> Iterator[tuple[str, InputItem]]:
    if isinstance(source, str | os.PathLike):
        source = files_in(Path(source).expanduser())
    if isinstance(source, Mapping):
        raise UsageError(
            "samples is one mapping. Give a list of them, or any other iterable, with one for each sample."
        )
    if not isinstance(source, Iterable):
        raise UsageError(f"samples must be a folder or an iterable of feeds, and not a {type(source).__name__}")
    for index, given in enumerate(source):
        if isinstance(given, str | os.PathLike):
            yield os.fsdecode(given), os.fsdecode(given)
        elif isinstance(given, Mapping | np.ndarray):
            try:
                pairs = given.items() if isinstance(given, Mapping) else [("", given)]
                arrays = {str(name): np.asarray(value) for name, value in pairs}
            except (ValueError, TypeError, RuntimeError) as error:
                raise UsageError(f"sample {index} holds something that is not an array: {error}") from None
            yield f"sample {index}", arrays
        else:
            raise UsageError(f"sample {index} is a {type(given).__name__}, and not a mapping of input names to arrays")


def _checked_feed(model: Model, label: str, item: InputItem) -> Feed:
    try:
        feed = read_files(model, [item])
        if missing := [value.name for value in model.inputs if value.name not in feed]:
            raise UsageError(f"it lacks the input {some(missing, 5)}")
        resolve_shapes(model, (), feed)
    except UsageError as error:
        cause = str(error).replace("inputs= ", "it ").replace(f"{label} ", "it ")
        raise UsageError(f"{label} does not fit the model: {cause}") from None
    for name, array in feed.items():
        if array.dtype.kind == "f" and not (highest := array.max(initial=0)) < math.inf:
            what = "NaN" if np.isnan(highest) else f"infinity, or a value beyond {array.dtype},"
            raise UsageError(f"{label} holds {what} in the input {name}. Mend that sample, or leave it out.")
    return dict(sorted(feed.items()))


def _digest(feed: Feed) -> bytes:
    digest = hashlib.sha256()
    for name, array in feed.items():
        digest.update(f"{name}{array.shape}".encode())
        digest.update((array.astype(str) if array.dtype.kind == "O" else array).tobytes())
    return digest.digest()


def read_samples(model: Model, source: SampleSource, folder: Path, update: ShowText, *, calibrates: bool) -> Samples:
    """Reads the source once. If they are to calibrate, a quarter are set aside; else all are.

    Samples are put in the order of their digests, so neither their names nor their order changes the result.
    """
    found: dict[bytes, Sample] = {}
    samples, notes, total = Samples([], [], {}, {}, []), dict[str, None](), 0
    for total, (label, item) in enumerate(_items(source), 1):
        if total % 8 == 0:
            update(f"Reading sample {total}")
        # What holds for one sample mostly holds for all, and is said once.
        with listening(Listener(lambda text: len(notes) < _MOST_NOTES and notes.setdefault(text), as_lines(ignore))):
            feed = _checked_feed(model, label, item)
        samples.files += input_paths([item])
        digest = _digest(feed)
        if digest not in found:
            found[digest] = Sample(label, folder / f"sample{total}.npz", digest, sum(a.size for a in feed.values()))
            save_arrays(found[digest].file, feed)
        for name, array in feed.items():
            span = extremes(array) if array.dtype.kind == "f" else (0, 0)
            samples.ranges[name] = hull(span, samples.ranges.get(name, span))
            if span[0] == -math.inf:
                samples.with_minus_infinity.setdefault(name, label)
    for text in notes:
        note(text)
    ordered = [found[digest] for digest in sorted(found)]
    _expect_enough(len(ordered), total, FEWEST if calibrates else 1)
    aside = min(len(ordered) // 4, MOST_SET_ASIDE) if calibrates else len(ordered)
    samples.set_aside, samples.calibrating = ordered[:aside], ordered[aside:]
    if calibrates and len(ordered) < FEWEST_TO_TRUST:
        note(
            f"{len(ordered)} samples are few: other inputs may pass their ranges, and the verdict rests on {aside}. "
            "Give 32 or more, from as many sources."
        )
    return samples


def _expect_enough(distinct: int, total: int, fewest: int) -> None:
    repeats = f"{total - distinct} of the {total} samples repeat another"
    if distinct < fewest:
        given = f"{repeats}, which leaves {distinct}" if distinct < total else f"{count(total, 'sample')} came"
        raise UsageError(
            f"too few samples: {given}, and at least {fewest} must. Give 32 or more real inputs; a batch counts as one."
        )
    if distinct < total:
        note(f"{repeats}, and are left out.")
