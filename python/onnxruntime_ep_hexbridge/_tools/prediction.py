"""Predicting the time of a run on a device from the compiler's estimate. docs/performance.md gives the method.

bench/device_times.py fits the figures in device_fits.json to the times that Qualcomm publishes.
"""

import functools
import json
from collections import Counter
from dataclasses import dataclass
from importlib import resources
from typing import Any

from onnxruntime_ep_hexbridge._results.prediction import Prediction, Usage
from onnxruntime_ep_hexbridge._text import count, size_text

X_ELITE = 60
VTCM_MB = 8  # of the chip whose estimates were fitted
# A fit is trusted for a precision if its median error, on architectures that were left out, is below this.
MOST_ERROR = 0.2
# A precision that has less than this share of a graph's activations needs no trust, and does not widen the range.
LEAST_SHARE = 0.1
# A fit is carried this many times beyond the models that it was made from.
REACH = 3
WIDEST_SPREAD = 2
# The event of the compiler's profile that holds the upper end of its estimate of cycles.
_UPPER_CYCLES = 2008


@dataclass
class Rate:
    """What a fit knows of one precision of activations. The errors are of architectures that were left out of it."""

    us_per_million_cycles: float
    figures: int
    median_error: float
    low: float  # the 10th percentile of the published time over the predicted one
    high: float  # the 90th


@dataclass
class Fit:
    device: str
    soc_model: int
    us_per_call: float
    us_per_port_mb: float
    rates: dict[str, Rate]
    least_cycles: int
    most_cycles: int
    most_port_bytes: int

    def microseconds(self, usage: Usage) -> float:
        """Whether it can be trusted or not. A graph that mixes precisions gets the mean of their rates."""
        rate = sum(share * self.rates[name].us_per_million_cycles for name, share in _shares(usage).items())
        return usage.calls * self.us_per_call + (usage.port_bytes * self.us_per_port_mb + usage.cycles * rate) / 1e6


@functools.cache
def fits() -> dict[int, Fit]:
    """By soc_model."""
    stored = json.loads(resources.files(__package__).joinpath("device_fits.json").read_text(encoding="utf-8"))
    return {
        fit["soc_model"]: Fit(**fit | {"rates": {name: Rate(**rate) for name, rate in fit["rates"].items()}})
        for fit in stored["fits"]
    }


def _shares(usage: Usage) -> dict[str, float]:
    total = sum(usage.activations.values())
    return {name: number / total for name, number in usage.activations.items() if number} or {"float": 1.0}


def npu_stages(graphs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [stage for graph in graphs for stage in graph["stages"] if not stage["on_cpu"]]


def usage_of(stages: list[dict[str, Any]]) -> Usage:
    """Of a report's stages. It has no cycles if their chip gives no estimate."""
    cycles, unpriced, port_bytes = (
        sum(stage.get(key, 0) for stage in stages) for key in ("estimated_cycles", "unpriced_operators", "port_bytes")
    )
    upper = sum(event["value"] for stage in stages for event in stage["events"] if event["type"] == _UPPER_CYCLES)
    activations = sum((Counter(stage["activations"]) for stage in stages), Counter[str]())
    return Usage(cycles, upper / cycles if cycles else 1, unpriced, len(stages), port_bytes, dict(activations))


def _why_untrusted(usage: Usage, fit: Fit, rates: dict[str, Rate]) -> str | None:
    for name, rate in rates.items():
        if rate.median_error >= MOST_ERROR:
            error = f"{rate.median_error:.0%}"
            return f"the fit for {name} activations misses the {fit.device}'s times by a median of {error}"
    if usage.unpriced_operators:
        return f"the compiler has no price for {count(usage.unpriced_operators, 'operator')}"
    if usage.spread > WIDEST_SPREAD:
        return f"the compiler says that its estimate may be {usage.spread:.1f} times too low"
    if not fit.least_cycles / REACH <= usage.cycles <= fit.most_cycles * REACH:
        return f"the models whose times were fitted take {fit.least_cycles:,} to {fit.most_cycles:,} cycles"
    if usage.port_bytes > fit.most_port_bytes * REACH:
        return f"the models whose times were fitted have at most {size_text(fit.most_port_bytes)} of inputs and outputs"
    return None


def predict(usage: Usage, target: dict[str, Any], *, is_partial: bool = False) -> Prediction:
    """The time on a report's `target`. `is_partial` says that `usage` leaves out some of the model's partitions."""
    if is_partial:
        return Prediction(why_none="only a part of the model was compiled")
    if not (fit := fits().get(target["soc_model"])):
        devices = ", ".join(one.device for one in fits().values())
        return Prediction(why_none=f"times are predicted only for the {devices}")
    if target["vtcm_mb"] != VTCM_MB:
        return Prediction(fit.device, why_none=f"times are predicted only with {VTCM_MB} MB of on-chip memory")
    rates = {name: fit.rates[name] for name, share in _shares(usage).items() if share >= LEAST_SHARE}
    if why := _why_untrusted(usage, fit, rates):
        return Prediction(fit.device, why_none=why)
    us = fit.microseconds(usage)
    low, high = min(rate.low for rate in rates.values()), max(rate.high for rate in rates.values())
    return Prediction(fit.device, round(us), (round(us * low), round(us * high)))


def weighted_cycles(usage: Usage, target: dict[str, Any]) -> int:
    """The cycles in float that would take as long. They put graphs in order even where their times are not trusted.

    A chip that has no fit is taken to be like the X Elite.
    """
    fit = fits().get(target["soc_model"], fits()[X_ELITE])
    return round(fit.microseconds(usage) / fit.rates["float"].us_per_million_cycles * 1e6)
