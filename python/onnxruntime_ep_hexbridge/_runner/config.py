"""The settings from which a session is made."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from onnxruntime_ep_hexbridge._errors import UsageError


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

    def without(self, *keys: str) -> "SessionConfig":
        return dataclasses.replace(self, options={key: self.options[key] for key in self.options if key not in keys})

    def for_variants(self, optimize: bool) -> "SessionConfig":
        """A copy for models that were cut from the user's. They have fixed shapes, and must write none of its files."""
        writes = ("report_", "profiling_", "dump_", "enable_framework_op_trace", "ep.context_", "cache_dir")
        rest = self.without("shapes", "shape_buckets", *(key for key in self.options if key.startswith(writes)))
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
