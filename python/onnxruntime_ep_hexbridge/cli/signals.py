"""Turning the signals that end a process into an exception, so that a command removes its temporary files first."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)]


class Terminated(BaseException):
    """A signal asked the process to end. Like KeyboardInterrupt, this passes every `except Exception`."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


@contextlib.contextmanager
def raising_on_termination() -> Iterator[None]:
    """Raises Terminated at the first such signal, and ignores later ones, which would interrupt the cleaning up.

    A signal that is ignored already, as under `nohup`, or that the caller handles, is left alone.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDING if is_main_thread and signal.getsignal(number) == signal.SIG_DFL]

    def terminate(number: int, _: object) -> None:
        for other in taken:
            signal.signal(other, signal.SIG_IGN)
        raise Terminated(number)

    try:
        for number in taken:
            signal.signal(number, terminate)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
