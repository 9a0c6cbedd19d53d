"""Blocks with subgraphs, or that compute with shapes."""

from functools import partial

import numpy as np
from onnx import TensorProto, helper

from .builder import RANKS, Skip
from .models import code_of


def control_flow(g, x):
    shape, kind, code = g.need(x, *RANKS), g.pick("If", "Loop", "Scan"), code_of(g.values[x].dtype)

    def body(inputs, lines, outputs):
        """Names that start with # belong to the body."""
        prefix = g.name()

        def own(name):
            return prefix + name if name[0] == "#" else name

        def types(items):
            return [helper.make_tensor_value_info(own(n), t, None if t == code else []) for n, t in items]

        nodes = [helper.make_node(op, list(map(own, operands)), [own(result)]) for result, op, *operands in lines]
        return helper.make_graph(nodes, prefix, types(inputs), types(outputs))

    unary = partial(g.pick, "Tanh", "Neg", "Identity", "Relu", "Sigmoid")
    binary = partial(g.pick, "Add", "Sub", "Max")
    y, flag = g.constant(g.other(shape, g.values[x].dtype)), TensorProto.BOOL
    if kind == "If":
        test = g.pick(g.input, g.constant)(np.asarray(g.chance(0.5)))
        if g.chance(0.4):
            test = g.raw("Greater", g.raw("Size", x), g.values[x].size - g.pick(0, 1))
        first, second = (body([], [("#a", binary(), x, y), ("#b", unary(), "#a")], [("#b", code)]) for _ in range(2))
        return g.op("If", test, then_branch=first, else_branch=second)
    if kind == "Loop":
        going = ("#on", "Identity", "#go") if g.chance(0.6) else ("#on", "Less", "#i", g.constant(g.between(0, 2)))
        lines = [going, ("#a", binary(), "#s", y), ("#b", unary(), "#a"), ("#c", "Identity", g.pick("#s", "#a", x))]
        rounds = body(
            [("#i", TensorProto.INT64), ("#go", flag), ("#s", code)], lines, [("#on", flag), ("#b", code), ("#c", code)]
        )
        return g.pick(*g.raw("Loop", g.between(1, 4), np.asarray(True), x, body=rounds, outputs=2))
    axis = g.between(0, len(shape) - 1)
    if not g.values[x].size or shape[axis] > 8:
        raise Skip
    lines = [("#a", binary(), "#s", "#x"), ("#b", unary(), "#a"), ("#c", "Identity", "#a")]
    how = {"scan_input_axes": [axis], "scan_input_directions": [g.pick(0, 1)], "scan_output_directions": [g.pick(0, 1)]}
    start = g.normal(*shape[:axis], *shape[axis + 1 :]).astype(g.values[x].dtype)
    step = body([("#s", code), ("#x", code)], lines, [("#b", code), ("#c", code)])
    return g.pick(*g.raw("Scan", start, x, body=step, num_scan_inputs=1, outputs=2, **how))


def by_shape(g, x):
    axis = g.between(0, len(g.need(x, *RANKS)) - 1)
    size, code = g.raw("Gather", g.raw("Shape", x), axis), code_of(g.values[x].dtype)
    if g.chance(0.3):
        return g.op("Div", x, g.raw("Cast", g.raw("Add", size, 1), to=code))
    if g.chance(0.3):  # NonZero stays with ONNX Runtime, and cuts the graph in two.
        return g.raw(
            "Gather",
            x,
            g.raw("Reshape", g.raw("NonZero", g.input(g.rng.random(g.shape(x)[axis]) < 0.7)), [-1]),
            axis=axis,
        )
    ramp = g.raw("Cast", g.raw("Range", 0, size, 1), to=code)
    return g.op("Add", x, g.raw("Reshape", g.raw("Mul", ramp, 0.125), [-1] + [1] * (len(g.shape(x)) - 1 - axis)))
