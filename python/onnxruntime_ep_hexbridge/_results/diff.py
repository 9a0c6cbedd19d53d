"""The result of `diff`."""

import enum
import shlex
import sys
from dataclasses import asdict, dataclass
from typing import Any

from onnxruntime_ep_hexbridge._results.document import Document, Result
from onnxruntime_ep_hexbridge._results.placement import describe_host_parts, placement_text
from onnxruntime_ep_hexbridge._results.plot import plot_errors
from onnxruntime_ep_hexbridge._runner.reports import Report, mends
from onnxruntime_ep_hexbridge._text import count, some

SHOWN_LAYERS = 8
CLIPPING_REMEDY = "Run `hexbridge quantize` on the float model, with inputs like these among its samples."


class Cause(enum.StrEnum):
    """Why a layer diverges. docs/commands.md explains each."""

    WRONG_RESULT = "wrong_result"
    FP16_OVERFLOW = "fp16_overflow"
    WRONG_WHEN_FUSED = "wrong_when_fused"
    ACCUMULATED = "accumulated"
    CLIPPED_QUANTIZATION = "clipped_quantisation"


EXPLANATIONS = {
    Cause.WRONG_RESULT: "Given the same inputs, it gives another result than the CPU provider does.",
    Cause.FP16_OVERFLOW: "This is an fp16 overflow: its values reach {largest:.3g}, and fp16 ends at 65504.",
    Cause.WRONG_WHEN_FUSED: "It is right alone, and wrong when fused with the layers before it.",
    Cause.ACCUMULATED: "No layer is wrong by itself: rounding errors add up, and pass the tolerance here.",
    Cause.CLIPPED_QUANTIZATION: "This is clipped quantisation, and the CPU provider clips alike. {clipped}",
}


@dataclass
class LayerError:
    depth: int  # counted from 1
    name: str
    op_type: str
    own_error: float  # what the layer adds, given the backend's inputs to it
    inherited_error: float  # what those inputs cause
    total_error: float
    largest: float  # among its float inputs and outputs
    clipped: str  # how its quantiser clips, in words; empty unless it clips badly


@dataclass
class FirstDeparture(LayerError):
    cause: Cause

    @property
    def explanation(self) -> str:
        return EXPLANATIONS[self.cause].format(largest=self.largest, clipped=self.clipped)


@dataclass
class Remedy:
    """A value of the option keep_on_cpu that was tried."""

    keep_on_cpu: str
    error: float  # of the outputs, with it
    mends: bool


def _option_text(key: str, value: str) -> str:
    """A provider option as it would be typed after a command, quoted for the shell."""
    word = f"{key}={value}"
    # Windows' command prompt knows only double quotes.
    if sys.platform == "win32" and shlex.quote(word) != word:
        return '-O "{}"'.format(word.replace('"', '""'))
    return f"-O {shlex.quote(word)}"


@dataclass(repr=False)
class DiffResult(Result):
    report: Report
    tolerance: float
    outputs: dict[str, float]  # the error of each
    outputs_depart: bool
    layers: list[LayerError]
    first: FirstDeparture | None
    remedy: Remedy | None
    is_providers_verdict: bool  # `outputs_depart` is by the provider's rule, and not by `tolerance`
    is_noise: bool  # the inputs were made up
    uncompiled: dict[str, float] | None = None  # for a context model: its original's errors on the backend, if sought

    @property
    def ok(self) -> bool:
        """Whether the outputs agree, and no quantiser clips the given inputs badly."""
        return not self.outputs_depart and (self.is_noise or not any(one.clipped for one in self.layers))

    def as_json(self) -> dict[str, Any]:
        return {
            "target": self.report["target"],
            "placement": placement_text(self.report),
            "host_parts": self.report["host_parts"],
            "tolerance": self.tolerance,
            "outputs": self.outputs,
            "outputs_depart": self.outputs_depart,
            "uncompiled": self.uncompiled,
            "first": self.first and asdict(self.first) | {"explanation": self.first.explanation},
            "remedy": self.remedy and asdict(self.remedy),
            "layers": [asdict(one) for one in self.layers],
        }

    def describe(self, out: Document) -> None:
        out.say(f"Ran {placement_text(self.report)}.")
        if layers := self.layers:
            marked = self.first.depth - 1 if self.first else None
            own, total = [one.own_error for one in layers], [one.total_error for one in layers]
            plot_errors(out, own, total, self.tolerance, marked)
            worst = sorted((one for one in layers if one.own_error), key=lambda one: -one.own_error)[:SHOWN_LAYERS]
            rows = [
                (one.depth, one.name, one.op_type, f"{one.own_error:.1e}", f"{one.inherited_error:.1e}")
                for one in sorted(worst, key=lambda one: one.depth)
            ]
            if rows:
                out.add_table("The largest own errors", [">Depth", "Layer", "Operator", ">Own", ">Inherited"], rows)
        describe_host_parts(out, self.report)
        self._describe_verdict(out)
        if clipped := [one.name for one in layers if one.clipped]:
            out.say(f"\nQuantisers clip at {count(len(clipped), 'layer')}: {some(clipped, 5)}.")

    def _describe_verdict(self, out: Document) -> None:
        name, error = max(self.outputs.items(), key=lambda item: item[1])
        verdict, style = ("depart", "bold red") if self.outputs_depart else ("agree", "bold green")
        basis = "by the provider's rule" if self.is_providers_verdict else f"with a tolerance of {self.tolerance}"
        if self.uncompiled:
            basis = f"beside the original on the same backend, which is off by {self.uncompiled[name]:.2g}"
        out.say(f"\nThe outputs {verdict}, {basis}: {name} is off by {error:.2g}.", style)
        is_excused = self.is_providers_verdict and not self.outputs_depart and error > self.tolerance
        if is_excused and self.report["summary"]["partitions"] > 1:
            out.say(
                "That rule judges each partition on the inputs that it got. The later ones magnify the rounding of the "
                "earlier, so look at whether this difference matters. --tolerance judges the whole.",
                "yellow",
            )
        if self.outputs_depart and mends(self.report):
            out.say("Those are the backend's own. A session mends them as shown above, unless verify=off.")
        if self.report["contexts"]:
            if self.outputs_depart:
                out.say("A context model has no layers to look at. `hexbridge diff` on the original alone names one.")
                out.say(
                    "If that finds none, the context model is from other weights or an older release: compile again."
                )
            return
        if not (first := self.first):
            out.say("No layer departs.")
            return
        place = f"{first.name} ({first.op_type}), layer {first.depth} of {len(self.layers)}"
        if first.cause is Cause.CLIPPED_QUANTIZATION:
            out.say(f"The first layer that loses its values is {place}.", "bold")
        else:
            out.say(f"The first layer that departs is {place}.", "bold")
            out.say(f"Its own error is {first.own_error:.2g}, and it inherited {first.inherited_error:.2g}.")
        out.say(first.explanation)
        if first.cause is Cause.CLIPPED_QUANTIZATION:
            out.say("The inputs were noise, so try real ones with --input." if self.is_noise else CLIPPING_REMEDY)
        elif not self.outputs_depart:
            out.say("It does the outputs no harm on these inputs; it may happen only when each layer is an output.")
        if remedy := self.remedy:
            outcome = "the outputs agree" if remedy.mends else "the outputs still depart"
            out.say(f"\nThis provider option keeps it on the CPU. With it {outcome}, off by {remedy.error:.2g}:")
            out.say(f"  {_option_text('keep_on_cpu', remedy.keep_on_cpu)}", "bold cyan")
