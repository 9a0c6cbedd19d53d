"""The settings from which a session is made."""

import dataclasses
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from onnxruntime_ep_hexbridge._choices import BACKEND_KEYS, Chips, Options, PathLike, provider_options
from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._runner.native import option_kinds, read_chips


@dataclass(frozen=True)
class SessionConfig:
    """How a session is made. `options` holds provider options and, with a dot in their names, session keys."""

    options: dict[str, str] = field(default_factory=dict)
    optimize: bool = True
    threads: int = 0
    is_reference: bool = False  # ONNX Runtime's CPU provider alone

    def adding(self, options: Mapping[str, object]) -> "SessionConfig":
        """A copy with these options, which replace any of the same names."""
        return dataclasses.replace(self, options=self.options | {key: str(value) for key, value in options.items()})

    def adding_reserved(self, options: Mapping[str, object]) -> "SessionConfig":
        """Like `adding`, but raises UsageError if the user has given one of these options."""
        if clashes := self.options.keys() & options.keys():
            raise UsageError(f"this command sets {min(clashes)} itself, so leave it out of --option")
        return self.adding(options)

    def defaulting_to(self, backend: str) -> "SessionConfig":
        """A copy with this backend, unless one is named."""
        return self if self.options.keys() & BACKEND_KEYS else self.adding({"backend_type": backend})

    def without(self, *keys: str) -> "SessionConfig":
        return dataclasses.replace(self, options={key: self.options[key] for key in self.options if key not in keys})

    def for_variants(self, optimize: bool) -> "SessionConfig":
        """A copy for models that were cut from the user's. They have fixed shapes, and must write none of its files."""
        writes = ("report_", "profiling_", "dump_", "enable_framework_op_trace", "ep.context_", "cache_dir")
        rest = self.without(
            "shapes", "shape_buckets", "decoder_sizes", *(key for key in self.options if key.startswith(writes))
        )
        return dataclasses.replace(rest, optimize=optimize)

    def unchecked(self) -> "SessionConfig":
        """A copy whose answers are the backend's own, right or wrong."""
        return self.adding({"verify": "off"})

    def reference(self) -> "SessionConfig":
        """The same settings for ONNX Runtime's CPU provider alone."""
        return SessionConfig({}, self.optimize, self.threads, is_reference=True)

    def with_report(self, folder: Path) -> "SessionConfig":
        """A copy whose session writes its report into `folder`, unless the user has named a place for it."""
        is_named = self.options.get("report_path", "").strip()
        return self if is_named else self.adding({"report_path": folder / "report.json"})

    @property
    def report_path(self) -> Path:
        """Where the session writes its report. Only a result of `with_report` is sure to have one."""
        return Path(self.options["report_path"].strip())

    @property
    def files_read(self) -> list[Path]:
        """The files that the options make a session read."""
        return [Path(self.options[key].strip()) for key in ("op_affinity", "backend_path") if key in self.options]


def tell_of_chips(text: str | None) -> None:
    """Checks a value of --soc, and says which chip it gives if it could mean another."""
    if text and text.strip() not in ("", "0") and (ambiguity := read_chips(text)[1]):
        note(ambiguity)


def session_config(
    backend: str | None = None,
    backend_path: PathLike | None = None,
    soc: Chips | None = None,
    options: Options | None = None,
    optimize: bool = True,
    threads: int | None = None,
) -> SessionConfig:
    """The settings that these keywords of the library, or the flags of the same names, give."""
    if not isinstance(threads or 0, numbers.Integral) or (threads or 0) < 0:
        raise UsageError(f"threads cannot be {threads!r}: it must be a whole number above 0")
    chosen = provider_options(backend, backend_path, soc, options)
    for key, value in chosen.items():
        if value.strip().startswith("~") and option_kinds().get(key) == "path":
            chosen[key] = os.path.expanduser(value.strip())
    if soc:
        tell_of_chips(chosen["soc_model"])
    return SessionConfig(chosen, bool(optimize), int(threads or 0))
