"""How code below the command line tells the user what is going on, without printing anything itself."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

ShowText = Callable[[str], None]


@dataclass(frozen=True)
class Listener:
    """Receives the calls of `note` and `progress`."""

    note: ShowText
    progress: Callable[[str], contextlib.AbstractContextManager[ShowText]]


def ignore(_: str) -> None:
    """A ShowText that shows nothing."""


_log = logging.getLogger("onnxruntime_ep_hexbridge")
# The last one listens. It is shared by all threads, since a child process's warnings arrive on a thread of their own.
_listeners = [Listener(_log.warning, lambda _: contextlib.nullcontext(_log.info))]


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Sends notices to `listener` for a while. Without one, they go to the logging module."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()


def note(text: str) -> None:
    """Tells the user something that is neither a result nor an error, such as an assumption that was made."""
    _listeners[-1].note(text)


def progress(text: str) -> contextlib.AbstractContextManager[ShowText]:
    """Announces a step that takes a while. The context yields a function that replaces the text."""
    return _listeners[-1].progress(text)
