"""Putting sessions on the provider, whichever providers they name."""

import contextlib
import os
import re
from dataclasses import dataclass
from typing import Any

from onnxruntime_ep_hexbridge._choices import BACKEND_KEYS, CHIP_KEYS
from onnxruntime_ep_hexbridge._library import EP_NAME

Providers = dict[str, dict[str, str]]  # in order, each with its options


def path_matches(pattern: str, path: str) -> bool:
    """Whether a value of --models selects the path. Letter case and the kind of slash do not matter.

    A word may be anywhere in the path. A model's file name, or a pattern with * or ?, must match whole names.
    """
    pattern = os.path.expanduser(pattern.strip()).replace("\\", "/").lower()
    if pattern.startswith(("./", "../")):
        pattern = os.path.abspath(pattern).replace("\\", "/").lower()
    path = os.path.abspath(path).replace("\\", "/").lower()
    if not ("*" in pattern or "?" in pattern or pattern.endswith((".onnx", ".ort"))):
        return pattern in path
    body = re.escape(pattern.strip("/")).replace(r"\*", ".*").replace(r"\?", ".")
    return re.search(f"(^|/){body}(/|$)", path) is not None


@dataclass(frozen=True)
class Redirect:
    """What `hexbridge python` or `register()` was told to do with sessions."""

    options: dict[str, str]  # provider options and, with a dot in their names, session keys
    models: list[str]  # patterns; with none, every model is meant

    def why_not(self, path: str | None, settings: Any) -> str:
        """Why the session of this model and these SessionOptions is left as it is; empty if it is redirected."""
        if self.models and not path:
            return "--models matches only paths"
        if path and self.models and not any(path_matches(pattern, path) for pattern in self.models):
            return "--models does not match it"
        if settings is not None and settings.optimized_model_filepath:
            return "it saves an optimised model, which ONNX Runtime cannot do with compiled nodes"
        return ""

    def with_session_keys(self, settings: Any) -> Any:
        """The SessionOptions to use. Those of the caller are changed, since ONNX Runtime cannot copy them."""
        import onnxruntime

        for key in filter(lambda key: "." in key, self.options):
            settings = settings or onnxruntime.SessionOptions()
            with contextlib.suppress(RuntimeError):  # it has no such key yet
                if settings.get_session_config_entry(key) == self.options[key]:
                    continue
            settings.add_session_config_entry(key, self.options[key])
        return settings

    def providers(self, named: Providers) -> Providers:
        """Ours first, and then the others. Our options overrule those that the application gave this provider."""
        ours = {key: value for key, value in self.options.items() if "." not in key}
        overruled = set(ours).union(*(keys for keys in (BACKEND_KEYS, CHIP_KEYS) if keys & ours.keys()))
        theirs = {key: value for key, value in named.get(EP_NAME, {}).items() if key.strip().lower() not in overruled}
        # ONNX Runtime takes it as a contradiction to name its CPU provider and to forbid it.
        forbids_cpu = self.options.get("session.disable_cpu_ep_fallback") == "1"
        dropped = (EP_NAME, "CPUExecutionProvider") if forbids_cpu else (EP_NAME,)
        return {EP_NAME: theirs | ours} | {name: options for name, options in named.items() if name not in dropped}
