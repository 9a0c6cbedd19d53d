"""How code below the command line tells the user what is going on, without deciding where that is shown."""

import contextlib
import contextvars
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from onnxruntime_ep_hexbridge._text import printable

ShowText = Callable[[str], object]
ShowProgress = Callable[[str], contextlib.AbstractContextManager[ShowText]]

# A step that has not changed for this long is announced again.
HEARTBEAT_S = 10.0
# A caller who has not asked for progress hears of none before this.
QUIET_S = 3.0


@dataclass(frozen=True)
class Listener:
    """Receives the calls of `note` and `progress`."""

    note: ShowText
    progress: ShowProgress


def ignore(_: str) -> None:
    """A ShowText that shows nothing."""


def as_lines(write: ShowText, quiet_s: float = 0) -> ShowProgress:
    """Progress as a line for each step, and more while a step lasts. Work that ends within `quiet_s` writes none."""

    @contextlib.contextmanager
    def show(text: str) -> Iterator[ShowText]:
        began = written = time.monotonic()
        is_quiet, done = quiet_s > 0, threading.Event()

        def update(later: str) -> None:
            nonlocal text, written
            text, written = later, time.monotonic()
            if not is_quiet:
                write(text)

        def beat() -> None:
            nonlocal is_quiet
            if is_quiet and not done.wait(quiet_s):
                is_quiet = False
                update(text)
            while not done.wait(HEARTBEAT_S):
                if time.monotonic() - written >= HEARTBEAT_S / 2:
                    write(f"{text} ({time.monotonic() - began:.0f} s so far)")

        update(text)
        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield update
        finally:
            done.set()
            heart.join()

    return show


def _to_standard_error(text: str) -> None:
    if sys.stderr:
        print(printable(text), file=sys.stderr, flush=True)


_DEFAULT = Listener(logging.getLogger("onnxruntime_ep_hexbridge").warning, as_lines(_to_standard_error, QUIET_S))
_listener = contextvars.ContextVar("listener", default=_DEFAULT)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Sends this thread's notices to `listener` for a while.

    Without one, notes go to the logging module, and the progress of long work to standard error.
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def note(text: str) -> None:
    """Tells the user something that is neither a result nor an error, such as an assumption that was made."""
    _listener.get().note(text)


def progress(text: str) -> contextlib.AbstractContextManager[ShowText]:
    """Announces a step that takes a while. The context yields a function that replaces the text."""
    return _listener.get().progress(text)


def showing_progress(write: ShowText) -> contextlib.AbstractContextManager[None]:
    """Sends each line of progress to `write` for a while. Notes go where they went."""
    return listening(Listener(_listener.get().note, as_lines(write)))
