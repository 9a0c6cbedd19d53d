"""The errors that the commands report. The text of each is all that the user sees."""


class HexbridgeError(Exception):
    """Any error that a command expects, and prints without a traceback."""


class UsageError(HexbridgeError):
    """The command, or a file that it names, cannot be right."""


class RunError(HexbridgeError):
    """The model failed to compile or to run."""


class UnusableRuntime(RunError, RuntimeError):
    """ONNX Runtime is missing, too old, or unable to load the provider."""
