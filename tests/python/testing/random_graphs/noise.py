"""The noisy twin of a graph, which shows how far rounding alone can move a result."""

import numpy as np
import onnx
from onnx import helper

from .builder import F16, F32
from .models import code_of


def slack(g, name):
    """The steps by which a quantised value may be off."""
    is_wide = np.ptp(g.values[name]) > 300 * g.steps.get(name, np.inf) if g.values[name].size else False
    return (20 if is_wide else 1.5) if g.half else 0.6


def disturbed(g, nodes, fed, noise):
    """`nodes`, with each float that they make or are `fed` moved at random by about the share `noise`."""
    result, names = [], {}
    makers = {name: node.op_type for node in nodes for name in node.output}

    def add(kind, inputs, output, **attributes):
        result.append(helper.make_node(kind, inputs, [output], **attributes))

    def shake(source, name, like):
        array = g.values[like]
        share = max(noise, 1e-3) if array.dtype == F16 else noise
        plain = np.abs(array[np.abs(array) < 5e3].astype(F32))
        reach = share * float(np.sqrt(np.mean(plain**2)) if plain.size else 0) + g.steps.get(like, 0) * slack(g, like)
        if g.half:
            reach += 2e-3 if makers.get(like) in ("Sigmoid", "Erf", "Tanh", "HardSwish", "Sin", "Cos") else 1e-5
        elif g.rewritten and makers.get(like) == "Tanh":
            reach += 5e-4  # tanh_gelu_as_gelu
        add("Cast", [source], name + "f", to=1)
        bounds = {"a": (1 - share, 1 + share * (plain.size == array.size)), "b": (-reach, reach + 1e-30)}
        for suffix, (low, high) in bounds.items():
            add("RandomUniformLike", [name + "f"], name + suffix, low=low, high=high, seed=float(len(result) + 1))
        add("Mul", [name + "f", name + "a"], name + "c")
        add("Add", [name + "c", name + "b"], name + "d")
        add("Cast", [name + "d"], name, to=code_of(array.dtype))

    for name in fed:
        if g.values[name].dtype.kind == "f":
            shake(name, names.setdefault(name, name + "~"), name)
    for node in nodes:
        copy = onnx.NodeProto()
        copy.CopyFrom(node)
        copy.input[:] = [names.get(name, name) for name in node.input]
        floats = [name for name in node.output if g.values[name].dtype.kind == "f"]
        copy.output[:] = [name + "!" if name in floats else name for name in node.output]
        result.append(copy)
        for name in floats:
            shake(name + "!", name, name)
    return result
