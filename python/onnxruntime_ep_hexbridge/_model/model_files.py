"""The other files that a model needs: its external data, and the binaries of a context model."""

import contextlib
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from onnxruntime_ep_hexbridge._errors import UsageError

CHECKSUM_SUFFIX = ".checksum"


def _tensors_in_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors, attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
        if attribute.HasField("g"):
            yield from _tensors_in_graph(attribute.g)


def _tensors_in_graph(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
    yield from _tensors_in_nodes(graph.node)


def external_tensors(proto: onnx.ModelProto) -> list[onnx.TensorProto]:
    """The tensors whose bytes are in another file, wherever in the model they are."""
    in_functions = _tensors_in_nodes(node for function in proto.functions for node in function.node)
    return [tensor for tensor in (*_tensors_in_graph(proto.graph), *in_functions) if uses_external_data(tensor)]


def external_data_names(proto: onnx.ModelProto) -> set[str]:
    """The files that hold the model's external data, relative to its folder."""
    return {ExternalDataInfo(tensor).location for tensor in external_tensors(proto)}


def is_context_model(proto: onnx.ModelProto) -> bool:
    return any(node.op_type == "EPContext" for node in proto.graph.node)


def usual_backend(proto: onnx.ModelProto) -> str:
    """The NPU, unless this is a context model that was made for one of our other backends."""
    nodes = [node for node in proto.graph.node if node.op_type == "EPContext"]
    made_for = {
        attribute.s for node in nodes for attribute in node.attribute if attribute.name == "hardware_architecture"
    }
    return "cpu" if b"cpu" in made_for else "gpu" if b"gpu" in made_for else "htp"


def binary_names(proto: onnx.ModelProto) -> set[str]:
    """The binaries that a context model loads from beside it, for every chip."""
    names: set[str] = set()
    for node in proto.graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute if node.op_type == "EPContext"}
        if "ep_cache_context" in attributes and "embed_mode" in attributes and not attributes["embed_mode"].i:
            first = attributes["ep_cache_context"].s
            # Our notes name the binaries after the first: those of further chips, and the parts of a large model.
            notes = attributes["notes"].s if "notes" in attributes else b""
            further = re.findall(re.escape(first.removesuffix(b".bin")) + rb"(?:_soc\d+|_part\d+)+\.bin", notes)
            names.update(os.fsdecode(name) for name in (first, *further) if name)
    return names


def companion_names(proto: onnx.ModelProto) -> set[str]:
    """Every file that the model may read, relative to its folder. Only a shared binary has its checksum in a file."""
    binaries = binary_names(proto)
    return external_data_names(proto) | binaries | {name + CHECKSUM_SUFFIX for name in binaries}


def _hub_blob_folders(folder: Path) -> list[Path]:
    """The folders that the links in `folder` lead to, if it is part of a snapshot in the Hugging Face cache.

    Each file of CACHE/REPOSITORY/snapshots/REVISION links into REPOSITORY/blobs, and perhaps on into CACHE/blobs.
    """
    for snapshots in folder.parents:
        if snapshots.name == "snapshots" and "--" in snapshots.parent.name:
            return [snapshots.parent / "blobs", snapshots.parent.parent / "blobs"]
    return []


def runtime_reads(model: Path, name: str) -> bool:
    """Whether ONNX Runtime accepts this external data.

    With links followed, the file must lie in the model's folder, or in that of the model's target if it is a link.
    """
    file = Path(os.path.realpath(model.parent / name))
    return any(file.is_relative_to(folder) for folder in (model.parent.resolve(), model.resolve().parent))


def resolve_companion(model: Path, name: str) -> Path:
    """The real path of a file that a model names.

    A model may come from anyone, so this raises UsageError if the name leads to the user's other files.
    """
    file = Path(os.path.realpath(model.parent / name))
    is_stored = runtime_reads(model, name) or any(map(file.is_relative_to, _hub_blob_folders(model.parent.resolve())))
    if not is_stored or Path(name).anchor or Path(os.path.normpath(name)).parts[:1] == ("..",):
        raise UsageError(f"{model} names the file {name}, which is outside its folder")
    if not file.is_file():
        raise UsageError(f"{model} needs the file {name}, which is not beside it")
    return file


def load_external_data(proto: onnx.ModelProto, model: Path) -> None:
    """Moves the external data into `proto`. ONNX's own loader refuses links, of which the hub's cache is made."""
    for tensor in external_tensors(proto):
        place = ExternalDataInfo(tensor)
        with resolve_companion(model, place.location).open("rb") as file:
            available = file.seek(0, os.SEEK_END) - (place.offset or 0)
            if available < (place.length or 0):
                raise UsageError(f"{place.location}, which holds the weights of {model}, is cut short")
            file.seek(place.offset or 0)
            tensor.raw_data = file.read(place.length or available)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def read_if_model(path: Path, holding: str = "") -> onnx.ModelProto | None:
    """The model in a file of any name, or None. Parsing is skipped if the file's bytes lack the text `holding`."""
    with contextlib.suppress(OSError, ValueError, DecodeError):
        if not path.is_file():
            return None
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            # A model starts with the protobuf tag of its ir_version.
            if content[0] != 8 or content.find(os.fsencode(holding)) < 0:
                return None
        proto = onnx.load(path, format="protobuf", load_external_data=False)
        return proto if proto.graph.output else None
    return None


def models_using(file: Path) -> list[Path]:
    """The models in the file's folder that need it."""
    name = file.name.removesuffix(CHECKSUM_SUFFIX)
    return [
        other
        for other in sorted(file.absolute().parent.iterdir())
        if (proto := read_if_model(other, name)) and file.name in map(os.path.normpath, companion_names(proto))
    ]
