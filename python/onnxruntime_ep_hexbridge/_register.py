"""Registering the library, and making `providers=["QNNExecutionProvider"]` reach it.

ONNX Runtime's Python binding takes that name for its built-in provider, finds none, and silently runs on the CPU. So
the library is also registered under an alias, which replaces the name when a session is created. The caller's
SessionOptions is not touched.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from onnxruntime_ep_hexbridge._hidden_options import reveal_hidden_options
from onnxruntime_ep_hexbridge._library import EP_NAME, get_library_path
from onnxruntime_ep_hexbridge._runtime import expect_recent_runtime

ALIAS = "HexbridgeExecutionProvider"
VENDOR = "Hexbridge"

_lock = threading.Lock()


def _register_as(name: str) -> None:
    import onnxruntime

    with _lock:
        vendors = {device.ep_vendor for device in onnxruntime.get_ep_devices() if device.ep_name == name}
        if VENDOR in vendors:
            return
        if vendors:
            raise RuntimeError(
                f"{vendors.pop()}'s provider is already registered as {name}. Remove the call that registers it "
                f'(onnxruntime_qnn may stay installed), or call unregister_execution_provider_library("{name}") first.'
            )
        onnxruntime.register_execution_provider_library(name, get_library_path())


def _route_by_alias(create: Callable[..., None]) -> Callable[..., None]:
    """Wraps InferenceSession's `_create_inference_session`, so that it asks for the alias in the place of our name."""
    import onnxruntime
    from onnxruntime.capi.onnxruntime_inference_collection import check_and_normalize_provider_args

    @functools.wraps(create)
    def create_session(session: Any, providers: Sequence[Any] | None, options: Any, *rest: Any, **named: Any) -> None:
        if EP_NAME not in [entry[0] if isinstance(entry, tuple) else entry for entry in providers or []]:
            create(session, providers, options, *rest, **named)
            return
        _register_as(ALIAS)
        names, settings = check_and_normalize_provider_args(providers, options, onnxruntime.get_available_providers())
        place = names.index(EP_NAME)
        given = settings[place]
        names[place] = ALIAS
        # The binding would take `device_id` for one of its own devices. In capitals, only the provider reads it.
        settings[place] = {"DEVICE_ID" if key == "device_id" else key: value for key, value in given.items()}
        # The alias has only the CPU device. This tells the provider that nobody has selected it.
        settings[place]["selected_by_name"] = "1"
        create(session, names, settings, *rest, **named)
        session._provider_options[EP_NAME] = given

    create_session.routes_to_hexbridge = True  # type: ignore[attr-defined]
    return create_session


def register() -> None:
    """Register the provider, and let `providers=["QNNExecutionProvider"]` select it. Calling it again does nothing."""
    expect_recent_runtime()
    import onnxruntime

    _register_as(EP_NAME)
    # Libraries such as Optimum hold the class itself, so its method is wrapped; a subclass would not reach them.
    sessions = onnxruntime.InferenceSession
    with _lock:
        if not hasattr(sessions._create_inference_session, "routes_to_hexbridge"):
            sessions._create_inference_session = _route_by_alias(sessions._create_inference_session)
            reveal_hidden_options()
