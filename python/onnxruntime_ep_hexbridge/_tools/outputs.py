"""Files that a command writes: never over another without being told, and never half of one."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._runner.folders import weights_folder


@dataclass(frozen=True)
class Output:
    """A file that a command writes, with any that belong beside it.

    `force` allows replacing a regular file, but never one of the `sources` that the command reads, a model, or a file
    that a model needs. The exception is a context model, which a new one replaces together with its binaries.
    """

    path: Path
    force: bool
    sources: Collection[Path] = ()
    is_context_model: bool = False

    def expect_free(self, path: Path) -> None:
        """Raises UsageError unless `path`, which is the output or a file beside it, may be written."""
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file.")
        if not path.absolute().parent.is_dir():
            raise UsageError(f"there is no folder {path.parent}")
        if path.is_symlink() or (path.exists() and not path.is_file()):
            kind = f"a link to {path.readlink()}" if path.is_symlink() else "a pipe or a device"
            raise UsageError(f"{path} is {kind}, which is never replaced. Name a regular file with -o.")
        if not path.exists():
            return
        if reason := self._why_kept(path):
            raise UsageError(f"{path} {reason}, so it is never replaced. Name another file with -o.")
        if not self.force:
            raise UsageError(f"{path} exists. Name another file with -o, or replace it with --force.")

    def _why_kept(self, path: Path) -> str:
        """Why even `force` must not replace this existing file; empty if it may."""
        if any(source.exists() and path.samefile(source) for source in self.sources):
            return "is the model itself, or another file that this command reads"
        try:
            from onnxruntime_ep_hexbridge._model import model_files
        except ImportError as error:  # the doctor runs even when ONNX is broken
            return f"cannot be told from a model ({error})"
        proto = model_files.read_if_model(path)
        if proto and not (self.is_context_model and model_files.is_context_model(proto)):
            return "is a model"
        replaced = self.path.resolve() if self.is_context_model else None
        users = [model.name for model in model_files.models_using(path) if model.resolve() != replaced]
        return f"belongs to the model {users[0]}" if users else ""

    @contextlib.contextmanager
    def staged(self) -> Iterator[Path]:
        """Yields a path in a new hidden folder. If the block succeeds, all its files move beside `path`."""
        self.expect_free(self.path)
        folder = self.path.absolute().parent
        with contextlib.ExitStack() as stack:
            try:
                stage = stack.enter_context(weights_folder(folder))
            except OSError as error:
                raise UsageError(f"nothing can be written in {folder}: {error.strerror}") from None
            yield stage / self.path.name
            # The file that refers to the others comes last.
            files = sorted(stage.iterdir(), key=lambda file: file.name == self.path.name)
            for file in files:
                self.expect_free(self.path.with_name(file.name))
            for file in files:
                file.replace(folder / file.name)
