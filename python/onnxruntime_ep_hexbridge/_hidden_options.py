"""Passing on two settings that ONNX Runtime hides from a plugin: replaced initializers, and a run's terminate flag."""

import functools
import itertools
from typing import Any

from onnxruntime_ep_hexbridge._library import get_library_path

_RUN_OPTIONS_ID = "hexbridge.run_options_id"
_numbers = itertools.count(1)


def _note_replaced_initializers(session_options: Any) -> None:
    """The provider is shown the model's own values, so it leaves the nodes that read these names to ONNX Runtime."""
    add = session_options.add_initializer

    @functools.wraps(add)
    def add_initializer(options: Any, name: str, value: Any) -> None:
        add(options, name, value)
        options.add_session_config_entry(f"hexbridge.replaced_initializer.{next(_numbers)}", name)

    session_options.add_initializer = add_initializer


def _forward_terminate(run_options: Any) -> None:
    """Each RunOptions gets a number, by which the provider finds the runs that use it."""
    create, flag = run_options.__init__, run_options.terminate

    def number(options: Any) -> None:
        create(options)
        options.add_run_config_entry(_RUN_OPTIONS_ID, str(next(_numbers)))

    def set_terminate(options: Any, value: bool) -> None:
        flag.fset(options, value)
        if not value:
            return
        try:
            own_number = int(options.get_run_config_entry(_RUN_OPTIONS_ID))
        except RuntimeError:  # It was made before register().
            return
        import ctypes

        ctypes.CDLL(get_library_path()).HexbridgeTerminate(ctypes.c_int64(own_number))

    run_options.__init__ = number
    run_options.terminate = property(flag.fget, set_terminate, doc=flag.__doc__)


def reveal_hidden_options() -> None:
    """Change ONNX Runtime's option classes in place. Call it once."""
    import onnxruntime

    _note_replaced_initializers(onnxruntime.SessionOptions)
    _forward_terminate(onnxruntime.RunOptions)
