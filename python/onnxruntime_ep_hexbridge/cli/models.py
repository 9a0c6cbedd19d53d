"""Finding the model that a command names: a file, a folder or a repository on the Hugging Face hub."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from onnxruntime_ep_hexbridge.cli.terminal import Mistake, progress

HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(:(?P<file>.+))?")


@dataclass
class Model:
    name: str  # as the user gave it
    path: Path
    proto: onnx.ModelProto  # without its external data

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        """Those that a run must feed."""
        weights = {tensor.name for tensor in self.proto.graph.initializer}
        return [value for value in self.proto.graph.input if value.name not in weights]

    def with_weights(self) -> onnx.ModelProto:
        try:
            return onnx.load(self.path, format="protobuf")
        except (onnx.checker.ValidationError, ValueError) as error:
            raise Mistake(f"the weights of {self.name} cannot be read: {error}") from None


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file, a folder with one, or OWNER/NAME[:FILE] on the Hugging Face hub")


def bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def graphs_of(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and the bodies of its If, Loop and Scan nodes, at any depth."""
    yield graph
    for node in graph.node:
        for body in bodies_of(node):
            yield from graphs_of(body)


def download(repository: str, *files: str, folder: Path | None = None) -> Path:
    """The first of `files` that the repository has."""
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
    except ImportError:
        raise Mistake(f'downloading {repository} needs: pip install "onnxruntime-ep-hexbridge[hub]"') from None
    for file in files:
        try:
            return Path(hf_hub_download(repository, file, local_dir=folder))
        except Exception as error:  # the hub's client and its HTTP library share no base class
            if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
                continue
            cause = str(error).strip().partition("\n")[0]
            raise Mistake(f"{repository} is not a file here, and the hub does not give it: {cause}") from None
    raise Mistake(f"{repository} on the hub has no {' or '.join(files)}. Name the file: {repository}:FILE.onnx")


def _read(path: Path) -> onnx.ModelProto:
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise Mistake(f"{path} is not an ONNX model, or is cut short") from None
    if not proto.graph.output:
        raise Mistake(f"{path} is not an ONNX model: it has no graph with outputs")
    return proto


def _from_hub(repository: str, file: str | None) -> Path:
    with progress(f"Fetching {repository}"):
        path = download(repository, *([file] if file else ["onnx/model.onnx", "model.onnx"]))
        tensors = [tensor for graph in graphs_of(_read(path).graph) for tensor in graph.initializer]
        weights = {ExternalDataInfo(tensor).location for tensor in tensors if uses_external_data(tensor)}
        if not weights:
            return path
        # The hub's cache is made of links, and ONNX refuses external data behind a link.
        from huggingface_hub import cached_assets_path

        folder = cached_assets_path("hexbridge", repository)
        inside = Path(file or ("onnx/model.onnx" if path.parent.name == "onnx" else "model.onnx"))
        for location in weights:
            download(repository, (inside.parent / location).as_posix(), folder=folder)
        return download(repository, inside.as_posix(), folder=folder)


def load_model(name: str) -> Model:
    path = Path(name).expanduser()
    if path.is_dir():
        found = sorted(path.glob("*.onnx"))
        if len(found) != 1:
            raise Mistake(f"the folder {name} holds {len(found)} .onnx files. Name the model's file.")
        path = found[0]
    elif not path.exists():
        hub = HUB_NAME.fullmatch(name.strip())
        # A mistyped path must not be sent to the hub.
        if not hub or hub["repository"].lower().endswith(".onnx") or Path(name.partition("/")[0]).exists():
            raise Mistake(f"there is no file {name}")
        path = _from_hub(hub["repository"], hub["file"])
    return Model(name, path, _read(path))
