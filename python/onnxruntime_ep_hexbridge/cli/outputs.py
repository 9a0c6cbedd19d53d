"""Files that a command writes: never over another without being told, and never half of one."""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from onnxruntime_ep_hexbridge.cli.terminal import Mistake


def add_output_arguments(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("-o", "--output", type=lambda text: Path(text).expanduser(), metavar="FILE", help=meaning)
    parser.add_argument("-f", "--force", action="store_true", help="replace files that exist")


def expect_free(path: Path, force: bool) -> None:
    if path.is_dir():
        raise Mistake(f"{path} is a folder. Name a file.")
    if not path.absolute().parent.is_dir():
        raise Mistake(f"there is no folder {path.parent}")
    if path.exists() and not force:
        raise Mistake(f"{path} exists. Name another file with -o, or replace it with --force.")


@contextlib.contextmanager
def staged(path: Path, force: bool) -> Iterator[Path]:
    """Yields a place to write `path` at. If all goes well, each file in that place's folder moves in beside `path`."""
    expect_free(path, force)
    folder = path.absolute().parent
    try:
        stage = tempfile.TemporaryDirectory(prefix=".hexbridge-", dir=folder)
    except OSError as error:
        raise Mistake(f"nothing can be written in {folder}: {error.strerror}") from None
    with stage:
        yield Path(stage.name, path.name)
        # The file that refers to the others comes last.
        files = sorted(Path(stage.name).iterdir(), key=lambda file: file.name == path.name)
        for file in files:
            expect_free(path.with_name(file.name), force)
        for file in files:
            file.replace(folder / file.name)
