"""The errors that the library raises and the commands report. The text of each is all that the user sees."""

import contextlib
from collections.abc import Iterator


class HexbridgeError(Exception):
    """Any error that the library expects. A command prints it without a traceback."""


class UsageError(HexbridgeError):
    """The call or the command, or a file that it names, cannot be right."""


class RunError(HexbridgeError):
    """The model failed to compile or to run."""


class Crashed(RunError):
    """The process that ran the session died. `cause` is its signal or its exit code, in words."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.summary = f"the session crashed, with {cause}."

    def __str__(self) -> str:
        return f"{self.summary} `hexbridge repro` finds the nodes at fault."


class UnusableRuntime(RunError, RuntimeError):
    """ONNX Runtime is missing, too old, changed, or unable to load the provider."""


@contextlib.contextmanager
def typed_errors() -> Iterator[None]:
    """Turns what the system raises for a file or for memory into our own errors."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
    except MemoryError as error:
        raise RunError("there is not enough memory. Try smaller inputs.") from error
