"""The private parts of ONNX Runtime's Python binding on which `register()` relies, and a check that they are there."""

import importlib
import inspect
from collections.abc import Iterator
from typing import Any

from onnxruntime_ep_hexbridge._errors import UnusableRuntime

MODULE = "onnxruntime.capi.onnxruntime_inference_collection"
CREATE, NORMALIZE = "_create_inference_session", "check_and_normalize_provider_args"
_FIELDS = ("_model_path", "_model_bytes", "_sess_options", "_provider_options")


def changed_binding(what: str) -> str:
    """The text of the error for a binding that is not as we know it."""
    import onnxruntime

    return (
        f"register() relies on private parts of ONNX Runtime's Python binding, and ONNX Runtime "
        f"{onnxruntime.__version__} has changed them: {what}. Upgrade Hexbridge, or install onnxruntime 1.32. "
        "Meanwhile register_execution_provider_library with get_library_path(), and "
        "SessionOptions.add_provider_for_devices, reach the provider without them."
    )


def _takes(function: Any, *names: str) -> bool:
    """Whether the function's first parameters have these names, or it is a wrapper that takes any."""
    parameters = list(inspect.signature(function).parameters.values())
    for place, name in enumerate(names):
        if place < len(parameters) and parameters[place].kind is inspect.Parameter.VAR_POSITIONAL:
            return True
        if place >= len(parameters) or name not in ("", parameters[place].name):
            return False
    return True


def _changes() -> Iterator[str]:
    import onnxruntime

    try:
        module = importlib.import_module(MODULE)
    except ImportError:
        yield f"there is no module {MODULE}"
        return
    sessions = onnxruntime.InferenceSession
    for owner, name, parameters in (
        (sessions, CREATE, ("", "providers", "provider_options")),
        (module, NORMALIZE, ("providers", "provider_options", "")),
    ):
        if not callable(function := getattr(owner, name, None)):
            yield f"there is no {owner.__name__}.{name}"
        elif not _takes(function, *parameters):
            yield f"{name} takes {inspect.signature(function)}"
    methods = {name: inspect.unwrap(method) for name, method in inspect.getmembers(sessions, inspect.isfunction)}
    # What another library has put in a method's place tells nothing of ONNX Runtime.
    uses = {
        name: method.__code__.co_names
        for name, method in methods.items()
        if method.__module__.partition(".")[0] == "onnxruntime"
    }
    for caller, callee in ("__init__", CREATE), (CREATE, NORMALIZE):
        if callee not in uses.get(caller, [callee]):
            yield f"InferenceSession.{caller} does not call {callee}"
    used = {name for names in uses.values() for name in names}
    if uses.keys() >= {"__init__", CREATE}:
        yield from (f"a session has no {field}" for field in _FIELDS if field not in used)
    if not hasattr(onnxruntime.SessionOptions, "add_initializer"):
        yield "there is no SessionOptions.add_initializer"
    if not isinstance(inspect.getattr_static(onnxruntime.RunOptions, "terminate", None), property):
        yield "RunOptions.terminate is no property"


def expect_known_binding() -> None:
    """Raises UnusableRuntime if a part is missing or has another form."""
    if change := next(_changes(), None):
        raise UnusableRuntime(changed_binding(change))
