"""Dynamically quantised convolutions run as the NPU's own, in each form that quantisers have written."""

import json

import numpy as np
import pytest
from graphs import BYTE, Graph, error, reference, run


def convolution(image, bias, per_channel):
    g = Graph(3)
    rank = len(image)
    channels = [1, 24] + [1] * rank
    levels, scale, zero = g.multi("DynamicQuantizeLinear", 3, g.input("x", g.normal(1, 32, *image)))
    weights = g.rng.integers(0, 256, (24, 32, *[3] * rank), np.uint8)
    sums = g.op("ConvInteger", levels, weights, zero, np.uint8(128), pads=[1] * 2 * rank)
    steps = g.rng.uniform(1e-4, 4e-4, 24 if per_channel else ())
    scale, offsets = g.op("Mul", scale, steps), g.normal(24)
    if bias == "divided":
        whole = g.op("Cast", g.op("Floor", g.op("Div", offsets, scale)), to=6)
        sums = g.op("Add", sums, g.op("Reshape", whole, channels))
    elif bias == "integers":
        sums = g.op("Add", sums, (offsets * 1e5).astype(np.int32).reshape(channels))
    y = g.op("Mul", g.op("Cast", sums, to=1), g.op("Reshape", scale, channels) if per_channel else scale)
    return g.case(g.op("Add", y, offsets.reshape(channels)) if bias == "floats" else y, tolerance=BYTE)


@pytest.mark.parametrize(
    ("image", "bias", "per_channel"),
    [
        ((6, 6), "divided", False),
        ((6, 6), "divided", True),
        ((6, 6), "integers", True),
        ((6, 6), "floats", False),
        ((24,), "divided", False),
        ((24,), "floats", True),
        ((3, 3, 3), "integers", False),
    ],
)
def test_a_convolution_of_integers_is_a_convolution(image, bias, per_channel, tmp_path):
    case, path = convolution(image, bias, per_channel), tmp_path / "report.json"
    options = {"report_path": path}
    assert error(reference(case), run(case, "htp", options=options)) <= case.tolerance
    assert json.loads(path.read_text())["graphs"][0]["rewrites"]["scale_integer_products"] == 1
    assert error(reference(case), run(case, "cpu", options={"npu_rewrites": 1})) <= 1e-4
