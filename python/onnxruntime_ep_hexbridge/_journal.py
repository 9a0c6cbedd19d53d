"""What `hexbridge python` says at its exit: where each model ran, in whichever of the application's processes.

Each session leaves a file in the launcher's folder, and the provider keeps its figures in a second one. So a worker
that is killed is counted too.
"""

import contextlib
import json
import os
import time
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._library import EP_NAME
from onnxruntime_ep_hexbridge._text import count, nodes_text, size_text

Entry = dict[str, Any]


def _read(file: Path) -> Entry | None:
    try:
        entry: Entry = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
    return entry


def _share_text(figures: list[Entry]) -> str:
    """For the sessions of one model on one target."""
    ran = [one for one in figures if "npu_share" in one["summary"]]
    if not ran and figures[0]["summary"]["partitions"]:
        return "it was never run"
    weights = [max(one["work"], 1) for one in ran]
    share = sum(one["summary"]["npu_share"] * weight for one, weight in zip(ran, weights, strict=True))
    share /= sum(weights) or 1
    # Rounding must not turn some into all, or into none.
    percent = min(max(round(100 * share), 1), 99) if 1e-6 < share < 1 - 1e-6 else round(100 * share)
    text = f"{percent}% of its work on the NPU"
    if percent < 90 and any(one["has_stand_in"] for one in ran):
        text += " (the CPU answered during compiles, which -O wait_for_npu=1 waits for)"
    return text


def _elsewhere_text(entry: Entry, is_redirecting: bool) -> str:
    """For a session in which the provider got no graph."""
    if entry["error"]:
        return f"its session failed: {entry['error']}"
    providers = entry["providers"]
    if EP_NAME not in providers:
        why = entry["why_not"] or "it does not name QNNExecutionProvider"
    elif providers[0] == EP_NAME:
        why = "the model is only constants"
    else:
        why = "the providers before Hexbridge took every node"
    hint = "" if is_redirecting else "; --backend puts it on Hexbridge"
    others = " and ".join(name for name in providers if name != EP_NAME)
    return f"on ONNX Runtime's {others}, since {why}; 0% of its work on the NPU{hint}"


@dataclass(frozen=True)
class Journal:
    folder: Path

    @property
    def group(self) -> str:
        """What the launcher's processes have in common."""
        return self.folder.name

    @contextlib.contextmanager
    def recording(self, session: Any, why_not: str) -> Iterator[str]:
        """Notes the session that is created in the block. Yields the file for the provider's figures."""
        file = self.folder / f"{time.time_ns():020}-{uuid.uuid4().hex}.session"
        path = session._model_path
        model = os.path.abspath(path) if path else f"a model in memory ({size_text(len(session._model_bytes))})"
        # Models in memory have no path to be told apart by.
        key = model if path else f"{len(session._model_bytes)} {zlib.crc32(session._model_bytes)}"
        entry: Entry = {"model": model, "key": key, "why_not": why_not, "providers": [], "error": "it was interrupted"}
        try:
            yield str(file.with_suffix(".figures"))
            entry |= {"providers": session.get_providers(), "error": ""}
        except Exception as error:
            entry["error"] = str(error).strip().partition("\n")[0] or type(error).__name__
            raise
        finally:
            # A process may outlive the launcher and its folder.
            with contextlib.suppress(OSError):
                file.write_text(json.dumps(entry), encoding="ascii")

    def lines(self, is_redirecting: bool) -> list[str]:
        """One for each model, in the order of their first sessions."""
        by_model: dict[str, list[Entry]] = defaultdict(list)
        for file in sorted(self.folder.glob("*.session")):
            if entry := _read(file):
                by_model[entry["key"]].append(entry | {"figures": _read(file.with_suffix(".figures"))})
        lines = []
        for entries in by_model.values():
            places: dict[str, list[Entry]] = defaultdict(list)
            for entry in entries:
                if (figures := entry["figures"]) and not entry["error"]:
                    places[nodes_text(figures)].append(figures)
                else:
                    places.setdefault(_elsewhere_text(entry, is_redirecting), [])
            parts = [f"{place}; {_share_text(found)}" if found else place for place, found in places.items()]
            sessions = f" ({count(len(entries), 'session')})" if len(entries) > 1 else ""
            lines.append(f"{entries[0]['model']}{sessions}: {'. Also '.join(parts)}")
        return lines
