"""Temporary folders that do not outlive the command, however it ends."""

import contextlib
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# It waits until its standard input closes, which happens even if the command is killed or crashes. A session's process
# may still be writing for a moment after that, so it tries more than once.
_REMOVER = """
import os, shutil, sys, time
sys.stdin.read()
for _ in range(50):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for reports and profiles. A command that is killed outright leaves it, so it must hold no weights."""
    with tempfile.TemporaryDirectory(prefix="hexbridge-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextlib.contextmanager
def weights_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder for weights and inputs, which a second process removes if this one is killed.

    It is in the system's temporary folder, or hidden in `parent`.
    """
    name = f"hexbridge-{secrets.token_hex(8)}"
    folder = parent / f".{name}" if parent else Path(tempfile.gettempdir(), name)
    command = [sys.executable, "-I", "-S", "-c", _REMOVER, str(folder)]
    silent = subprocess.DEVNULL
    # With a session or a console of its own, the remover is spared when the command's terminal is closed.
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True, creationflags=flags
    ):
        folder.mkdir(0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
