"""Trying each precision, and keeping the cheapest that is right."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from onnxruntime_ep_hexbridge._model.models import Model, load_model
from onnxruntime_ep_hexbridge._notices import ShowText, progress
from onnxruntime_ep_hexbridge._quantize.calibration import Calibration, calibrate
from onnxruntime_ep_hexbridge._quantize.fidelity import Depths, Judge
from onnxruntime_ep_hexbridge._quantize.floats import Why
from onnxruntime_ep_hexbridge._quantize.graph import Graph
from onnxruntime_ep_hexbridge._quantize.operators import keeps_range
from onnxruntime_ep_hexbridge._quantize.originals import expect_float, read_original
from onnxruntime_ep_hexbridge._quantize.output import QuantizedOutput
from onnxruntime_ep_hexbridge._quantize.preparing import prepare
from onnxruntime_ep_hexbridge._quantize.pricing import Pricer, pricer_for
from onnxruntime_ep_hexbridge._quantize.samples import SampleSource, read_samples
from onnxruntime_ep_hexbridge._quantize.storage import write_graph
from onnxruntime_ep_hexbridge._results.quantize import FLOAT, Candidate, Fidelity, KeptInFloat, Price, QuantizeResult
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder
from onnxruntime_ep_hexbridge._runner.sessions import Feed

ACTIVATION_BITS = {"w8a8": 8, "w8a16": 16}
PRECISIONS = (*ACTIVATION_BITS, FLOAT)
PLOTTED_TENSORS = 64


def cheapest(candidates: Sequence[Candidate]) -> Candidate | None:
    """Of those that pass and run. They come with the fewest bits first, which decides if some have no price.

    What is left to the CPU has no price, so a candidate that leaves more there is not cheaper. A tie goes to more bits.
    """
    able = [one for one in candidates if one.passes and not (one.price and one.price.error)]
    prices = [one.price or Price() for one in able]
    is_priced = all(price.cost is not None for price in prices)
    ranks = [
        (not price.whole, price.layers_on_cpu, *((price.cost, -index) if is_priced else (index,)))
        for index, price in enumerate(prices)
    ]
    return able[ranks.index(min(ranks))] if able else None


def _kept_in_float(calibration: Calibration) -> list[KeptInFloat]:
    nodes = defaultdict(list)
    for node in calibration.graph.nodes():
        if node in calibration.floats and not keeps_range(calibration.graph, node):
            nodes[calibration.floats[node]].append(node)
    return [
        KeptInFloat(why.name.lower(), why.value, [n.label for n in nodes[why]], sorted({n.op for n in nodes[why]}))
        for why in Why
        if why in nodes
    ]


def _price(graph: Graph, pricer: Pricer, feed: Feed, folder: Path) -> Price | None:
    with weights_folder(folder) as own:
        write_graph(graph, own / "candidate.onnx", external=True)
        return pricer.price(load_model(str(own / "candidate.onnx")), feed)


def _prefixed(update: ShowText, text: str) -> ShowText:
    return lambda rest: update(f"{text} {rest}")


def quantize_model(
    model: Model,
    source: SampleSource,
    min_db: float,
    precisions: Sequence[str],
    config: SessionConfig,
    output: QuantizedOutput,
) -> QuantizeResult:
    """Writes the cheapest of `precisions` that reaches `min_db`, unless that is the float model or there is none."""
    expect_float(model)
    output.expect_free(output.path)
    with weights_folder() as folder, progress("Reading the samples") as update:
        samples = read_samples(model, source, folder, update, calibrates=True)
        output = output.sparing(samples.files)
        pricer = pricer_for(config, folder)
        update(f"Preparing {model.name}")
        original = read_original(model, samples.ranges)
        judge = Judge(original, samples.set_aside, folder)
        prepared, masks = prepare(original, samples, judge, folder)
        del original
        calibration = calibrate(prepared, masks, samples.calibrating, min_db, folder, update)
        milestones = calibration.milestones(PLOTTED_TENSORS)
        depths = Depths(prepared, milestones, samples.set_aside[0], folder)
        by_size = sorted(samples.calibrating, key=lambda sample: sample.size)
        typical = by_size[len(by_size) // 2].load()
        candidates = []
        for precision in precisions:
            candidates.append(candidate := Candidate(precision))
            if precision == FLOAT and not pricer.chip.has_fp16:
                candidate.why_not_tried = "this chip has no floats"
            elif precision == FLOAT:
                candidate.fidelity, candidate.passes = Fidelity(math.inf, math.inf, {}), True
                update("Pricing the float model")
                candidate.price = pricer.price(model, typical)
            elif not calibration.nodes:
                candidate.why_not_tried = "no node can be quantised"
            else:
                graph = calibration.quantized(ACTIVATION_BITS[precision])
                candidate.fidelity = judge.fidelity(graph, _prefixed(update, f"Judging {precision} on sample"))
                candidate.passes = candidate.fidelity.db >= min_db
                candidate.by_depth = depths.decibels(graph) if candidate.fidelity.outputs else []
                if candidate.passes:
                    update(f"Pricing {precision}")
                    candidate.price = _price(graph, pricer, typical, folder)
        winner = cheapest(candidates)
        result = QuantizeResult(
            candidates=candidates,
            chosen=winner.precision if winner else None,
            min_db=min_db,
            chip=pricer.chip,
            calibrated_on=len(samples.calibrating),
            judged_on=len(samples.set_aside),
            shapes={name: array.shape for name, array in typical.items()},
            kept_in_float=_kept_in_float(calibration),
            depths=milestones,
        )
        if winner and winner.precision != FLOAT:
            update(f"Writing {output.path}")
            result.files = output.write(calibration.quantized(ACTIVATION_BITS[winner.precision]))
            result.path = output.path
        return result
