"""Reading the files of --input, and deciding which of the model's inputs each array is."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._runner.sessions import Array, Feed

# A value of --input, or arrays by the name of their input. An array without a name has the key "".
InputItem = str | Feed

# ONNX's test data numbers its files by the place of the input.
_NUMBERED = re.compile(r"input_(\d+)\.pb", re.IGNORECASE)


@dataclass
class _StoredArray:
    array: Array
    file: Path
    name: str = ""  # inside the file
    is_alone: bool = True  # in its file, so that the file's name may say which input it is
    is_test_data: bool = False  # from a folder, in which the numbers of the files count and their names do not


def _split(item: str) -> tuple[str, Path]:
    """Splits `[NAME=]FILE` into the name, which may be empty, and the path."""
    name, _, file = ("", "", item) if "=" not in item or Path(item).expanduser().exists() else item.partition("=")
    return name.strip(), Path(file).expanduser()


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    folder = path / "test_data_set_0" if (path / "test_data_set_0").is_dir() else path
    files = sorted(folder.glob("input_*.pb"), key=lambda file: (len(file.name), file.name))
    if not files:
        raise UsageError(f"the folder {path} holds no input_0.pb")
    return files


def input_paths(items: Sequence[InputItem]) -> list[Path]:
    """Every file that these values of --input read."""
    return [file for item in items if isinstance(item, str) for file in _files_at(_split(item)[1])]


def _read(file: Path, is_test_data: bool) -> list[_StoredArray]:
    try:
        if file.suffix.lower() == ".pb":
            tensor = onnx.load_tensor(file)
            array = onnx.numpy_helper.to_array(tensor, str(file.parent))
            return [_StoredArray(array, file, tensor.name, is_test_data=is_test_data)]
        with file.open("rb") as stream:
            loaded = np.load(stream)
            if isinstance(loaded, np.ndarray):
                return [_StoredArray(loaded, file)]
            return [_StoredArray(array, file, name, len(loaded) == 1) for name, array in loaded.items()]
    except (ValueError, TypeError, EOFError, DecodeError, zipfile.BadZipFile, onnx.checker.ValidationError):
        raise UsageError(f"{file} is not an .npy, .npz or .pb file of plain arrays, or is cut short") from None


def _input_of(stored: _StoredArray, known: Sequence[str], wanted: Sequence[str]) -> str | None:
    """The input that the array's own name, its file's name or its file's number gives; None if none of them does."""
    file, numbered = stored.file, _NUMBERED.fullmatch(stored.file.name)
    by_file = [name for name in known if stored.is_alone and name.lower() == file.stem.lower()]
    by_file = [file.stem] if file.stem in by_file else by_file
    if stored.name in known:
        candidates = [stored.name] + (by_file if not numbered else [])
    elif stored.name and file.suffix.lower() != ".pb" and not re.fullmatch(r"arr_\d+", stored.name):
        return stored.name
    elif numbered and int(numbered[1]) < len(wanted):
        candidates = [wanted[int(numbered[1])]] + (by_file if not stored.is_test_data else [])
        if stored.name:
            note(f"{file} calls its array {stored.name}, which is no input. Its number makes it {candidates[0]}.")
    elif numbered and (stored.is_test_data or not by_file):
        raise UsageError(
            f"{file} is input {numbered[1]}, counted from 0, but the model's inputs are {', '.join(wanted)}"
        )
    else:
        candidates = by_file
    if len(set(candidates)) > 1:
        raise UsageError(f"{file} could be {' or '.join(dict.fromkeys(candidates))}. Say which: --input NAME={file}")
    return candidates[0] if candidates else None


def _arrays_of(item: InputItem) -> list[tuple[str, _StoredArray]]:
    """The item's arrays, each with the input that the caller gave it, which may be empty."""
    if not isinstance(item, str):
        return [(name, _StoredArray(array, Path("inputs="))) for name, array in item.items()]
    given, path = _split(item)
    arrays = [stored for file in _files_at(path) for stored in _read(file, path.is_dir())]
    if not arrays or (given and len(arrays) > 1):
        raise UsageError(f"{path} holds {len(arrays)} arrays, so it cannot be the one input {given}".strip())
    return [(given, stored) for stored in arrays]


def match_files(model: Model, items: Sequence[InputItem]) -> Feed:
    """The arrays by input. Those that nothing names go to the inputs that are left, in order, and a note says where."""
    known, wanted = [value.name for value in model.proto.graph.input], [value.name for value in model.inputs]
    feed: Feed = {}
    nameless = []
    for given, stored in (pair for item in items for pair in _arrays_of(item)):
        name = given or _input_of(stored, known, wanted)
        if name is None:
            nameless.append(stored)
        elif name not in known:
            raise UsageError(f"{stored.file} gives {name}, but the model's inputs are {', '.join(wanted) or 'none'}")
        elif name in feed:
            raise UsageError(f"the input {name} is given twice")
        else:
            feed[name] = stored.array
    for stored in nameless:
        what = f"{stored.file}" if stored.is_alone else f"{stored.name} of {stored.file}"
        name = next((free for free in wanted if free not in feed), None)
        if name is None:
            raise UsageError(f"no input is left for {what}: the model's inputs are {', '.join(wanted) or 'none'}")
        if len(wanted) > 1:
            note(f"{what} names no input, so it goes to {name}, the first that is free. --input NAME=FILE chooses.")
        feed[name] = stored.array
    return feed
