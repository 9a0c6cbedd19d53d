"""Finding the model that a command names: a file, a folder or a repository on the Hugging Face hub."""

import contextlib
import re
import shutil
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import set_external_data

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model import model_files
from onnxruntime_ep_hexbridge._notices import note, progress
from onnxruntime_ep_hexbridge._runner.folders import weights_folder

SMALLEST_EXTERNAL_BYTES = 1024
HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(:(?P<file>.+))?")


@dataclass
class Model:
    name: str  # as the user gave it
    origin: Path  # where it was found
    path: Path  # what sessions open: the origin, or a copy that ONNX Runtime accepts
    proto: onnx.ModelProto  # without its external data
    is_in_memory: bool = False  # it came as a ModelProto, so its origin is a temporary file
    temporary_files: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def __post_init__(self) -> None:
        weakref.finalize(self, self.temporary_files.close)

    @property
    def files(self) -> list[Path]:
        """The model's own file, and those beside it that it may read."""
        return [self.origin, *(self.origin.parent / name for name in model_files.companion_names(self.proto))]

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        """The inputs that a run must feed. One that has an initializer is optional, and is left out."""
        weights = {tensor.name for tensor in self.proto.graph.initializer}
        return [value for value in self.proto.graph.input if value.name not in weights]

    def with_weights(self) -> onnx.ModelProto:
        """A new copy of the model, with its external data loaded."""
        proto = _read(self.path)
        model_files.load_external_data(proto, self.path)
        return proto


def bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """The graphs in a node's attributes, such as the branches of an If."""
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def graphs_of(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and the bodies of its If, Loop and Scan nodes, at any depth."""
    yield graph
    for node in graph.node:
        for body in bodies_of(node):
            yield from graphs_of(body)


def download(repository: str, *files: str, folder: Path | None = None) -> Path:
    """Fetches the first of `files` that the hub's repository has, into `folder` or else into the hub's cache."""
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
    except ImportError:
        raise UsageError(f'downloading {repository} needs: pip install "onnxruntime-ep-hexbridge[hub]"') from None
    for file in files:
        try:
            return Path(hf_hub_download(repository, file, local_dir=folder))
        except Exception as error:  # the hub's client and its HTTP library share no base class
            if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
                continue
            cause = str(error).strip().partition("\n")[0]
            raise UsageError(f"{repository} is not a file here, and the hub does not give it: {cause}") from None
    raise UsageError(f"{repository} on the hub has no {' or '.join(files)}. Name the file: {repository}:FILE.onnx")


def _read(path: Path) -> onnx.ModelProto:
    with path.open("rb") as file:
        head = file.read(32)
    if head[4:8] == b"ORTM":
        raise UsageError(
            f"{path} is in the ORT format, which the commands do not read. Give the .onnx it was made from."
        )
    if head.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is only a Git LFS pointer to the model. Fetch the model: git lfs pull")
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise UsageError(f"{path} is not an ONNX model, or is cut short") from None
    if not proto.graph.output:
        raise UsageError(f"{path} is not an ONNX model: it has no graph with outputs")
    return proto


def _from_hub(repository: str, file: str | None) -> Path:
    """Fetches a model with every file that it needs, and returns its path."""
    with progress(f"Fetching {repository}"):
        path = download(repository, *([file] if file else ["onnx/model.onnx", "model.onnx"]))
        inside = Path(file or ("onnx/model.onnx" if path.parent.name == "onnx" else "model.onnx"))
        proto, folder = _read(path), None
        weights, binaries = model_files.external_data_names(proto), model_files.binary_names(proto)
        if weights:
            # The hub's cache is made of links, which ONNX Runtime may refuse for external data.
            from huggingface_hub import cached_assets_path

            folder = cached_assets_path("hexbridge", repository)
        for name in weights | binaries:
            download(repository, (inside.parent / name).as_posix(), folder=folder)
        for name in binaries:
            with contextlib.suppress(UsageError):  # only a shared binary has a checksum file
                download(repository, (inside.parent / name).as_posix() + model_files.CHECKSUM_SUFFIX, folder=folder)
        return download(repository, inside.as_posix(), folder=folder) if folder else path


def copy_to_one_folder(model: Model) -> None:
    """Points the model at a temporary copy of its files, which lasts as long as the Model does."""
    folder = model.temporary_files.enter_context(weights_folder())
    model.path = Path(shutil.copyfile(model.origin, folder / model.origin.name))
    for name in model_files.companion_names(model.proto):
        if (model.origin.parent / name).exists():
            source = model_files.resolve_companion(model.origin, name)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)


def load_model(name: str) -> Model:
    """Finds and reads a model. `name` is a file, a folder with one .onnx file, or OWNER/NAME[:FILE] on the hub."""
    path = Path(name).expanduser()
    if path.is_dir():
        found = sorted(path.glob("*.onnx"))
        if len(found) != 1:
            raise UsageError(f"the folder {name} holds {len(found)} .onnx files. Name the model's file.")
        path = found[0]
    elif not path.exists():
        hub = HUB_NAME.fullmatch(name.strip())
        # A mistyped path must not be sent to the hub.
        if not hub or hub["repository"].lower().endswith(".onnx") or Path(name.partition("/")[0]).exists():
            raise UsageError(f"there is no file {name}")
        path = _from_hub(hub["repository"], hub["file"])
    model = Model(name, path, path, _read(path))
    weights = [file for file in model_files.external_data_names(model.proto) if (path.parent / file).exists()]
    if refused := [file for file in weights if not model_files.runtime_reads(path, file)]:
        for file in refused:
            model_files.resolve_companion(path, file)
        # The hub's cache may keep a model and its weights in different folders.
        note(f"ONNX Runtime refuses the links to the weights of {name}, so they are copied to a temporary folder.")
        copy_to_one_folder(model)
    return model


def save_with_weights_apart(proto: onnx.ModelProto, path: Path, smallest: int = SMALLEST_EXTERNAL_BYTES) -> None:
    """Saves the model with its large weights in a file beside it, and takes them out of `proto`."""
    # onnx.save would do this itself, but it fails if the working folder has a file of the same name.
    for tensor in (tensor for graph in graphs_of(proto.graph) for tensor in graph.initializer):
        if len(tensor.raw_data) >= smallest:
            set_external_data(tensor, "weights.bin")
    onnx.save(proto, path)


def model_in_memory(source: onnx.ModelProto | bytes) -> Model:
    """A model that the caller holds. Sessions run in another process, so it is copied to a temporary file."""
    proto = onnx.ModelProto()
    try:
        proto.MergeFromString(source) if isinstance(source, bytes) else proto.CopyFrom(source)
    except DecodeError:
        raise UsageError("the bytes are not an ONNX model, or are cut short") from None
    if not proto.graph.output:
        raise UsageError("the model has no graph with outputs")
    if files := sorted(model_files.companion_names(proto)):
        raise UsageError(f"the model needs the file {files[0]}, and a model in memory has no folder. Give its path.")
    with contextlib.ExitStack() as stack:
        stem = re.sub(r"[^\w-]+", "_", proto.graph.name)[:40] or "model"
        path = stack.enter_context(weights_folder()) / f"{stem}_in_memory.onnx"
        save_with_weights_apart(proto, path)
        return Model(proto.graph.name or "the model", path, path, _read(path), True, stack.pop_all())
