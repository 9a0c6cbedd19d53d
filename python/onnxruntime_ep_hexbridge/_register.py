"""Registering the library with ONNX Runtime."""

import os
import threading
from collections.abc import Sequence

from onnxruntime_ep_hexbridge import _routing
from onnxruntime_ep_hexbridge._binding import expect_known_binding
from onnxruntime_ep_hexbridge._choices import Chips, Options, PathLike, provider_options
from onnxruntime_ep_hexbridge._errors import UnusableRuntime, UsageError
from onnxruntime_ep_hexbridge._hidden_options import reveal_hidden_options
from onnxruntime_ep_hexbridge._library import EP_NAME, get_library_path
from onnxruntime_ep_hexbridge._redirect import Redirect
from onnxruntime_ep_hexbridge._runtime import expect_recent_runtime

VENDOR = "Hexbridge"

_lock = threading.Lock()


def _register_as(name: str) -> None:
    import onnxruntime

    with _lock:
        vendors = {device.ep_vendor for device in onnxruntime.get_ep_devices() if device.ep_name == name}
        if VENDOR in vendors:
            return
        if vendors:
            raise UnusableRuntime(
                f"{vendors.pop()}'s provider is already registered as {name}. Remove the call that registers it "
                f'(onnxruntime_qnn may stay installed), or call unregister_execution_provider_library("{name}") first.'
            )
        onnxruntime.register_execution_provider_library(name, get_library_path())


def redirect_for(
    backend: str | None,
    backend_path: PathLike | None,
    soc: Chips | None,
    options: Options | None,
    models: PathLike | Sequence[PathLike] | None,
) -> Redirect | None:
    """What these choices ask for; None if there is no choice."""
    listed = [] if models is None else [models] if isinstance(models, str | os.PathLike) else models
    patterns = [os.fsdecode(pattern) for pattern in listed]
    if not all(map(str.strip, patterns)):
        raise UsageError("--models cannot be empty: it takes a part of a model's path, or a pattern with * and ?")
    chosen = provider_options(backend, backend_path, soc, options)
    # An application or its workers may change the working folder.
    for key in chosen.keys() & {"report_path", "profiling_file_path"}:
        chosen[key] = chosen[key].strip() and os.path.abspath(os.path.expanduser(chosen[key].strip()))
    return Redirect(chosen, patterns) if chosen or patterns else None


def register(
    backend: str | None = None,
    *,
    backend_path: PathLike | None = None,
    soc: Chips | None = None,
    options: Options | None = None,
    models: PathLike | Sequence[PathLike] | None = None,
) -> None:
    """Register the provider, and let `providers=["QNNExecutionProvider"]` select it.

    With any argument, every later session of this process goes to the provider, whichever providers it names, and gets
    that backend, chip and options. `models` limits this to the models whose path matches. A later call with arguments
    replaces these, and one without changes nothing. The flags of `hexbridge python` overrule them.
    """
    redirect = redirect_for(backend, backend_path, soc, options, models)
    expect_recent_runtime()
    with _lock:
        if not _routing.is_installed():
            expect_known_binding()
    _register_as(EP_NAME)
    with _lock:
        if not _routing.is_installed():
            _routing.install(lambda: _register_as(_routing.ALIAS))
            reveal_hidden_options()
        if redirect and not _routing.policy.is_launchers:
            _routing.policy.redirect = redirect
