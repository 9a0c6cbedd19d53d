"""A Python process that runs sessions for a command.

A backend that crashes or hangs ends only that process, Ctrl-C works in the middle of a compile, and the memory that it
uses is the session's alone.
"""

import contextlib
import contextvars
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any, Self, TypeVar

from onnxruntime_ep_hexbridge import _launch
from onnxruntime_ep_hexbridge._errors import Crashed, HexbridgeError, RunError
from onnxruntime_ep_hexbridge._notices import note

Result = TypeVar("Result")

_COLOR = re.compile(r"\x1b\[[\d;]*m")
_LOG_LINE = re.compile(r"\d{4}-\d\d-\d\d [\d:.]+ \[(?P<level>\w):onnxruntime:[^\]]*\] (?P<text>.*)")
# ONNX Runtime's warnings that only repeat what the provider's own warning about refused nodes says.
_REDUNDANT = ("Some nodes were not assigned", "Rerunning with verbose output")


class TimedOut(RunError):
    """The child process did not answer in time, and was killed."""


def _receive(stream: IO[bytes], messages: "queue.Queue[Any]") -> None:
    """Puts each pickled message from the stream into the queue, and then None when the stream ends."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(stream))
    messages.put(None)


def read_lines(stream: IO[bytes]) -> Iterator[str]:
    """The lines of a process's standard error. On Windows, ONNX Runtime writes its own in UTF-16, among the others."""
    while line := stream.readline():
        if line[1:2] != b"\0":
            yield line.decode(errors="replace")
            continue
        # The byte of a newline is only half of one, and is half of some letters too.
        while more := stream.read(1) if len(line) % 2 else stream.readline():
            line += more
            if len(line) % 2 == 0 and line.endswith(b"\n\0"):
                break
        yield line.decode("utf-16-le", errors="replace")


class Child:
    """A process that runs functions for this one. It starts at the first call, and again after a crash or a timeout.

    `log` receives each distinct warning that the process prints, except those that contain the text `ignored`.
    Without `uses_cache`, its sessions neither read nor write the user's cache.
    """

    def __init__(self, log: Callable[[str], object] = note, ignored: str = "", uses_cache: bool = True) -> None:
        # Under `hexbridge python` too, a tool's sessions go where the tool says.
        self._variables = {_launch.VARIABLE: ""} | ({} if uses_cache else {"HEXBRIDGE_CACHE_DIR": "off"})
        self.log = log
        self._ignored = (*_REDUNDANT, ignored) if ignored else _REDUNDANT
        self._heard: set[str] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self._replies: queue.Queue[Any] = queue.Queue()
        self._readers: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(self, function: Callable[..., Result], *arguments: object, timeout: float | None = None) -> Result:
        """Calls a module-level function in the child, and returns its result or raises its error.

        Raises Crashed if the child dies, and TimedOut after `timeout` seconds.
        """
        process = self._process or self._start()
        assert process.stdin
        # If the child has died, POSIX reports a broken pipe and Windows an invalid argument.
        with contextlib.suppress(OSError):
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
        try:
            reply = self._replies.get(timeout=timeout)
        except queue.Empty:
            self.stop()
            raise TimedOut(f"there was no answer in {timeout:g} s") from None
        if reply is None:
            code = process.wait()
            self.stop()
            cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code:#x}"
            raise Crashed(cause)
        if isinstance(reply[0], Exception):
            raise reply[0]
        result: Result = reply[0]
        return result

    def stop(self) -> None:
        """Kills the process, if it is running."""
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            # A process that the child started may outlive it and hold its pipes, which then cannot be closed.
            for reader in self._readers:
                reader.join(timeout=1)
            if not any(reader.is_alive() for reader in self._readers):
                with contextlib.suppress(OSError), process:
                    pass

    def _start(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        # A caller may have found this package, or ONNX Runtime, by changing sys.path.
        folders = [folder for folder in sys.path if isinstance(folder, str) and folder]
        code = f"import sys; sys.path[:] = {folders!a}; import {__name__} as child; child.serve()"
        command, variables = [sys.executable, "-P", "-c", code], os.environ | self._variables
        self._process = process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=variables)
        self._replies = queue.Queue()
        self._readers = [
            threading.Thread(target=_receive, args=(process.stdout, self._replies), daemon=True),
            # The context says who listens to this thread's notes.
            threading.Thread(target=contextvars.copy_context().run, args=(self._relay, process.stderr), daemon=True),
        ]
        for reader in self._readers:
            reader.start()
        return process

    def _relay(self, stream: IO[bytes]) -> None:
        """Passes the child's warnings to `log`, without the colours and prefixes of ONNX Runtime's logger."""
        for line in read_lines(stream):
            text = _COLOR.sub("", line).strip()
            if logged := _LOG_LINE.fullmatch(text):
                # An error that is logged is also raised, and is reported then.
                text = "" if logged["level"] == "E" else logged["text"]
            if text and text not in self._heard and not any(words in text for words in self._ignored):
                self._heard.add(text)
                self.log(text)


def serve() -> None:
    """The child's main loop. It ends as soon as its parent does, even in the middle of a run."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Replies take over standard output, so whatever a backend prints there is sent to standard error.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows a library that loads waits for any read of standard input to end, so requests are read from a copy.
    incoming = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: queue.Queue[Any] = queue.Queue()

    def listen() -> None:
        try:
            _receive(incoming, requests)
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while request := requests.get():
        function, arguments = request
        try:
            result = function(*arguments)
        except (HexbridgeError, OSError, MemoryError) as error:
            result = error
        except Exception as error:  # left uncaught, it would end this process and be reported as a backend's crash
            result = RunError(f"{type(error).__name__}: {error}")
        pickle.dump((result,), replies)
        replies.flush()
