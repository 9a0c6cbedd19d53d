"""Making `providers=["QNNExecutionProvider"]` reach the plugin.

ONNX Runtime's Python binding takes that name for its built-in provider, finds none, and silently runs on the CPU. So
the library is also registered under an alias, which replaces the name once the binding has checked the list. The user
sees only the name.
"""

import contextlib
import contextvars
import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from onnxruntime_ep_hexbridge import _binding, _watch
from onnxruntime_ep_hexbridge._errors import RunError
from onnxruntime_ep_hexbridge._journal import Journal
from onnxruntime_ep_hexbridge._library import EP_NAME
from onnxruntime_ep_hexbridge._redirect import Redirect

ALIAS = "HexbridgeExecutionProvider"


@dataclass
class Policy:
    """What becomes of this process's sessions."""

    redirect: Redirect | None = None
    journal: Journal | None = None  # under `hexbridge python`
    is_launchers: bool = False  # whether `redirect` comes from its flags


@dataclass
class _Creation:
    """One call of `_create_inference_session`."""

    redirect: Redirect | None
    options: dict[str, str] | None = None  # of this provider, once the alias has taken its place


policy = Policy()
_creation: contextvars.ContextVar[_Creation | None] = contextvars.ContextVar("creation", default=None)
_is_exempt = contextvars.ContextVar("is_exempt", default=False)


@contextlib.contextmanager
def exempt() -> Iterator[None]:
    """The sessions that this thread creates in the block are the tools' own, to which the policy does not apply."""
    token = _is_exempt.set(True)
    try:
        yield
    finally:
        _is_exempt.reset(token)


def _name_of(entry: Any) -> Any:
    return entry[0] if isinstance(entry, tuple) and entry else entry


def _without_alias(providers: Any, options: Any) -> tuple[Any, Any]:
    """A list that was made from ONNX Runtime's devices may hold the alias. It counts as the name."""
    names = list(map(_name_of, providers)) if isinstance(providers, list | tuple) else []
    if ALIAS not in names:
        return providers, options
    place, providers = names.index(ALIAS), list(providers)
    if EP_NAME not in names:
        providers[place] = (EP_NAME, *providers[place][1:]) if isinstance(providers[place], tuple) else EP_NAME
        return providers, options
    del providers[place]
    return providers, options and [*options[:place], *options[place + 1 :]]


def _swapping_in_alias(normalize: Callable[..., Any], register_alias: Callable[[], None]) -> Callable[..., Any]:
    @functools.wraps(normalize)
    def normalize_and_swap(providers: Any, options: Any, available: Sequence[str], *rest: Any, **named: Any) -> Any:
        visible = [name for name in available if name != ALIAS]
        names, settings = normalize(*_without_alias(providers, options), visible, *rest, **named)
        if not (creation := _creation.get()):
            return names, settings
        chosen = dict(zip(names, settings, strict=True))
        chosen = creation.redirect.providers(chosen) if creation.redirect else chosen
        if EP_NAME not in chosen:
            return names, settings
        register_alias()
        creation.options = chosen[EP_NAME]
        # The binding would take `device_id` for one of its own devices. In capitals, only the provider reads it.
        chosen[EP_NAME] = {"DEVICE_ID" if key == "device_id" else key: value for key, value in chosen[EP_NAME].items()}
        # The alias has only the CPU device. This tells the provider that nobody has selected it.
        chosen[EP_NAME]["selected_by_name"] = "redirected" if creation.redirect else "1"
        return [ALIAS if name == EP_NAME else name for name in chosen], list(chosen.values())

    return normalize_and_swap


def _confirm(session: Any, creation: _Creation, providers: Any) -> None:
    """Makes sure that a session that wants this provider has it, and shows it the options as it gave them."""
    is_wanted = creation.redirect or EP_NAME in map(_name_of, providers or [])
    if is_wanted and EP_NAME not in session.get_providers():
        # The binding answers a RuntimeError by running on the CPU, so this must not be one.
        raise RunError(_binding.changed_binding("the session was created without the provider"))
    if creation.options is not None:
        session._provider_options[EP_NAME] = creation.options


def _following_policy(create: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(create)
    def create_session(session: Any, providers: Any, provider_options: Any, *rest: Any, **named: Any) -> None:
        applied = Policy() if _is_exempt.get() else policy
        why_not = applied.redirect.why_not(session._model_path, session._sess_options) if applied.redirect else ""
        creation = _Creation(None if why_not else applied.redirect)
        if creation.redirect:
            session._sess_options = creation.redirect.with_session_keys(session._sess_options)
        with contextlib.ExitStack() as stack:
            stack.callback(_creation.reset, _creation.set(creation))
            if journal := applied.journal:
                summary_file = stack.enter_context(journal.recording(session, why_not))
                stack.enter_context(_watch.announcing(session, journal.group, summary_file))
            else:
                stack.enter_context(_watch.announcing(session))
            create(session, providers, provider_options, *rest, **named)
            _confirm(session, creation, providers)

    create_session.routes_to_hexbridge = True  # type: ignore[attr-defined]
    return create_session


def is_installed() -> bool:
    import onnxruntime

    return hasattr(getattr(onnxruntime.InferenceSession, _binding.CREATE, None), "routes_to_hexbridge")


def install(register_alias: Callable[[], None]) -> None:
    """Changes ONNX Runtime's binding in place. Call it once."""
    import onnxruntime

    module, sessions = importlib.import_module(_binding.MODULE), onnxruntime.InferenceSession
    setattr(module, _binding.NORMALIZE, _swapping_in_alias(getattr(module, _binding.NORMALIZE), register_alias))
    # Libraries such as Optimum hold the class itself, so its method is wrapped; a subclass would not reach them.
    setattr(sessions, _binding.CREATE, _following_policy(getattr(sessions, _binding.CREATE)))
    available = onnxruntime.get_available_providers

    @functools.wraps(available)
    def get_available_providers() -> list[str]:
        return [name for name in available() if name != ALIAS]

    onnxruntime.get_available_providers = get_available_providers
