"""The result of `quantize`."""

import dataclasses
import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._results.document import Document, Result
from onnxruntime_ep_hexbridge._results.prediction import Prediction
from onnxruntime_ep_hexbridge._text import count, shape_text, size_text, some, time_text

FLOAT = "float"
W8A16_CAUTION = (
    "On a device, 16-bit activations are often no faster than fp16, which this chip has. "
    "Time both with `hexbridge bench` before you count on a gain."
)
W8A16_TIMED_CAUTION = "16-bit activations are often no faster than fp16, which this chip has. Here they were timed."
_MARKS = {"w8a8": "o", "w8a16": "#"}
_PLOT_WIDTH, _PLOT_STEP_DB, _PLOT_TOP_DB = 64, 5, 60


@dataclass
class Fidelity:
    """Signal to noise ratios against the float model, in dB."""

    db: float  # of the worst output, over all samples
    worst_sample_db: float
    outputs: dict[str, float]
    remark: str = ""  # why it is minus infinity, if a shape differs or a run fails


@dataclass
class Price:
    cycles: int | None = None  # the compiler's estimate
    seconds: float | None = None  # the median run, on a device
    unpriced_operators: int = 0  # which the estimate leaves out
    whole: bool = True  # whether every node runs on the NPU
    layers_on_cpu: int = 0
    uncompiled_partitions: int = 0  # which the sample did not reach, so that the estimate leaves them out
    error: str | None = None  # why it does not compile
    prediction: Prediction | None = None  # from `cycles`
    weighted_cycles: int | None = None  # the float cycles that take as long: in the order of the predicted times

    @property
    def cost(self) -> float | None:
        return self.weighted_cycles if self.seconds is None else self.seconds


@dataclass
class Candidate:
    precision: str  # w8a8, w8a16, float, int4 or int8
    fidelity: Fidelity | None = None
    passes: bool = False
    price: Price | None = None  # only one that passes is priced
    by_depth: list[float] = field(default_factory=list)  # the dB of each of the result's `depths`, on one sample
    why_not_tried: str | None = None


@dataclass
class Chip:
    name: str
    has_fp16: bool
    stand_in: str | None = None  # the chip that the estimates are for, if this one gives none
    why_no_price: str | None = None


@dataclass
class KeptInFloat:
    kind: str  # for scripts
    reason: str
    nodes: list[str]
    operators: list[str]


@dataclass
class BlockWeights:
    layers: int
    block_size: int
    float_bytes: dict[str, int]  # of the weights that stay, by an operator that reads them


@dataclass(repr=False)
class QuantizeResult(Result):
    candidates: list[Candidate]
    chosen: str | None  # a candidate's precision; None if none passes and runs
    min_db: float | None
    chip: Chip | None
    calibrated_on: int = 0
    judged_on: int = 0
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # at which the candidates were priced
    kept_in_float: list[KeptInFloat] = field(default_factory=list)
    depths: list[str] = field(default_factory=list)  # the tensors of the plot
    blocks: BlockWeights | None = None
    path: Path | None = None  # None if nothing was written
    files: dict[str, int] = field(default_factory=dict)  # the size of each file that was written

    def candidate(self, precision: str | None) -> Candidate | None:
        return next((one for one in self.candidates if one.precision == precision), None)

    @property
    def cautions(self) -> list[str]:
        """What the figures do not show."""
        found, winner, chip = [], self.candidate(self.chosen), self.chip
        price = winner.price if winner else None
        prices = [one.price or Price() for one in self.candidates if one.passes]
        if chip and chip.why_no_price and self.path and any(p.cost is None and not p.error for p in prices):
            what = "Not every candidate" if any(p.cost for p in prices) else "Nothing"
            found.append(f"{what} was priced, so the fewest bits that pass were taken. {chip.why_no_price}")
        floats = self.candidate(FLOAT)
        if self.chosen == "w8a16" and chip and chip.has_fp16:
            found.append(W8A16_TIMED_CAUTION if price and price.seconds else W8A16_CAUTION)
        elif (
            self.path
            and price
            and price.cycles
            and floats
            and floats.price
            and not _is_surely_faster(price, floats.price)
        ):
            found.append("The gain over float is not certain. Time both on a device with `hexbridge bench`.")
        if price and not price.whole and self.path:
            found.append(f"Some nodes stay on the CPU, and have no price. `hexbridge check {self.path}` lists them.")
        if price and price.uncompiled_partitions and price.cycles:
            left_out = count(price.uncompiled_partitions, "partition")
            found.append(f"The estimate leaves out {left_out} that the sample did not reach.")
        return found

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"path": self.path and str(self.path), "cautions": self.cautions}

    def describe(self, out: Document) -> None:
        out.say(_verdict(self), "bold green" if self.path else "bold yellow")
        for caution in self.cautions:
            out.say(caution, "yellow")
        if self.blocks:
            _describe_blocks(out, self, self.blocks)
        else:
            _describe_candidates(out, self)
            _plot(out, self)
        if self.kept_in_float:
            out.say("\nKept in float", "bold")
        for kept in self.kept_in_float:
            out.say(f"{count(len(kept.nodes), 'node')} ({some(kept.operators, 6)}): {kept.reason}", "cyan")
            out.say_labeled("at", some(kept.nodes, 3))
        if self.files:
            out.add_table("", ["File", ">Size"], [(name, size_text(size)) for name, size in self.files.items()])


def _db_text(db: float) -> str:
    # Rounded down, so that a miss never reads as the figure that was asked for.
    return f"{math.floor(db * 10) / 10:.1f}" if math.isfinite(db) else "exact" if db > 0 else "none"


def _is_surely_faster(one: Price, other: Price) -> bool:
    """Whether both have a predicted time, and all of one's range lies below the other's."""
    ours, theirs = (price.prediction and price.prediction.range_us for price in (one, other))
    return bool(ours and theirs and ours[1] < theirs[0])


def _verdict(result: QuantizeResult) -> str:
    winner, floats = result.candidate(result.chosen), result.candidate(FLOAT)
    quantized = [one for one in result.candidates if one.fidelity and one.precision != FLOAT]
    if winner and result.path:
        at = f", at {_db_text(winner.fidelity.db)} dB" if winner.fidelity and winner.fidelity.db < math.inf else ""
        ours, theirs = winner.price or Price(), (floats and floats.price) or Price()
        if ours.seconds and theirs.seconds and theirs.seconds > ours.seconds:
            at += f" and {theirs.seconds / ours.seconds:.2f} times as fast as float"
        gain = ""
        if ours.prediction and theirs.prediction and _is_surely_faster(ours, theirs):
            gain = f" It is predicted to take {ours.prediction.text}, and float {theirs.prediction.text}."
        return f"Wrote {result.path} in {winner.precision}{at}.{gain}"
    if not quantized:
        why = "no node of this model can be quantised"
    elif not any(one.passes for one in quantized):
        db, best = max((one.fidelity.db, one.precision) for one in quantized if one.fidelity)
        reached = f" ({best} has {_db_text(db)})" if math.isfinite(db) else ""
        why = f"no quantised model reaches {result.min_db:g} dB{reached}"
    elif all(one.price and one.price.error for one in quantized if one.passes):
        why = "no quantised model that passes compiles for the NPU"
    else:
        why = f"no quantised model that reaches {result.min_db:g} dB is cheaper on the NPU"
    if winner:
        return f"Float wins: {why}. Nothing was written, so keep the model as it is."
    no_floats = f", and {result.chip.name} has no floats" if result.chip and not result.chip.has_fp16 else ""
    return f"Nothing was written: {why}{no_floats}."


def _outcome(result: QuantizeResult, one: Candidate) -> str:
    price, fidelity = one.price or Price(), one.fidelity
    if fidelity is None:
        return f"not tried: {one.why_not_tried}"
    if not one.passes:
        worst = f" in {min(fidelity.outputs, key=fidelity.outputs.__getitem__)}" if len(fidelity.outputs) > 1 else ""
        return fidelity.remark or f"below {result.min_db:g} dB{worst}"
    if price.error:
        return f"does not compile: {price.error}"
    remarks = ["chosen" if one.precision == result.chosen else "passes"]
    remarks += [] if price.whole else ["not whole on the NPU"]
    remarks += [f"{count(price.unpriced_operators, 'operator')} unpriced"] if price.unpriced_operators else []
    return "; ".join(remarks)


def _costs(price: Price, is_timed: bool) -> list[str]:
    if is_timed:
        return [time_text(price.seconds) if price.seconds else ""]
    return ["", ""] if price.prediction is None else [f"{price.cycles:,}", price.prediction.text or "none"]


def _describe_predictions(out: Document, result: QuantizeResult) -> None:
    predictions = {
        one.precision: one.price.prediction for one in result.candidates if one.price and one.price.prediction
    }
    if trusted := [one for one in predictions.values() if not one.why_none]:
        out.say(f"A time is {trusted[0].basis}.")
    missing = defaultdict(list)
    for precision, prediction in predictions.items():
        if prediction.why_none:
            missing[prediction.why_none].append(precision)
    for why, precisions in missing.items():
        out.say(f"No time is predicted for {' or '.join(precisions)}, since {why}.")
    if missing and len(predictions) > 1:
        out.say("So the choice is a best guess, from the cycles and what a cycle takes in each precision on a device.")


def _describe_candidates(out: Document, result: QuantizeResult) -> None:
    prices = [one.price for one in result.candidates if one.price and one.price.cost is not None]
    is_timed = any(price.seconds for price in prices)
    rows = []
    for one in result.candidates:
        decibels = map(_db_text, (one.fidelity.db, one.fidelity.worst_sample_db)) if one.fidelity else ("", "")
        rows.append([one.precision, *decibels, *_costs(one.price or Price(), is_timed), _outcome(result, one)])
    costs = [">Time"] if is_timed else [">Cycles", "Predicted time"]
    out.add_table("", ["Precision", ">dB", ">Worst sample", *costs, ""], rows)
    out.say(
        f"\nCalibrated on {count(result.calibrated_on, 'sample')}, and judged on {result.judged_on} more. "
        "dB is closeness to the float model on the CPU, not task accuracy."
    )
    if prices and result.chip:
        shapes = some([f"{name}={shape_text(shape)}" for name, shape in result.shapes.items()], 3)
        chip = (
            f"{result.chip.stand_in}, standing in for {result.chip.name}," if result.chip.stand_in else result.chip.name
        )
        estimated = f"Cycles are the compiler's estimate for {chip} at {shapes}."
        out.say(f"Times are medians on {result.chip.name} at {shapes}." if is_timed else estimated)
        _describe_predictions(out, result)


def _plot(out: Document, result: QuantizeResult) -> None:
    """Errors grow upwards, as in the plot of `diff`."""
    curves = {one.precision: one.by_depth for one in result.candidates if one.by_depth}
    if not curves:
        return

    def row_of(db: float) -> int:
        return round(min(max(db, 0), _PLOT_TOP_DB) / _PLOT_STEP_DB)

    legend = ", ".join(f"{_MARKS[precision]} {precision}" for precision in curves)
    out.say(f"\nError by depth, on one sample ({legend}, - the limit)", "bold")
    depth = len(result.depths)
    stretch = max(min(_PLOT_WIDTH // depth, 4), 1)
    for row in range(row_of(_PLOT_TOP_DB) + 1):
        blank = "-" if row == row_of(result.min_db or 0) else " "
        marks = [blank] * depth
        for precision, curve in curves.items():
            marks = [_MARKS[precision] if row_of(db) == row else mark for db, mark in zip(curve, marks, strict=True)]
        label = {0: "<=0", _PLOT_TOP_DB: f">={_PLOT_TOP_DB}"}.get(row * _PLOT_STEP_DB, row * _PLOT_STEP_DB)
        out.say(f"{label:>4} dB |{''.join(mark.ljust(stretch, blank) for mark in marks)}".rstrip())
    out.say(f"{'':>7} +{'-' * depth * stretch}")
    out.say(f"{'':>7}  input{'output':>{max(depth * stretch - 5, 7)}}")
    for precision, curve in curves.items():
        errors = [0, *(10 ** (-max(db, 0) / 10) for db in curve)]
        steepest = max(range(depth), key=lambda index: errors[index + 1] - errors[index])
        out.say(f"In {precision}, the error grows most on the way to {result.depths[steepest]}.")


def _describe_blocks(out: Document, result: QuantizeResult, blocks: BlockWeights) -> None:
    (only,) = result.candidates
    out.say(f"{count(blocks.layers, 'layer')} got {only.precision} weights in blocks of {blocks.block_size}.")
    if left := [f"{size_text(size)} for {op}" for op, size in blocks.float_bytes.items()]:
        out.say(f"These weights stay in float: {some(left, 4)}.")
    if only.fidelity:
        out.say(
            f"It was judged on {count(result.judged_on, 'sample')}, the worst at "
            f"{_db_text(only.fidelity.worst_sample_db)} dB. That is closeness to the float model, not task accuracy."
        )
    else:
        out.say("Its answers were not judged. With --samples they are.")
