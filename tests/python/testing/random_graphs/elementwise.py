"""Blocks that treat each float alone. A block takes the builder and a tensor, and returns its result."""

import numpy as np


def activation(g, x):
    g.need(x)
    kind = g.pick("Relu", "Relu", "Relu", "Clip", "Clip", "Sigmoid", "Tanh", "LeakyRelu",
                  "PRelu", "HardSigmoid", "HardSwish", "Elu", "Softplus", "Abs", "Neg", "Erf")  # fmt: skip
    if kind == "Clip":
        return g.op(kind, x, g.pick(0.0, -1.0, 0.25, None), g.pick(6.0, 1.0, 0.5, -0.25, None))
    if kind == "PRelu":
        return g.op(kind, x, g.other(g.shape(x)))
    return g.op(kind, x, **({"alpha": g.pick(0.1, 1.5, -0.3)} if kind in ("LeakyRelu", "Elu", "HardSigmoid") else {}))


def function(g, x):
    g.need(x)
    kind = g.pick("Exp", "Sin", "Cos", "Atan", "Softsign", "Selu", "Mish", "Sign", "Floor",
                  "Ceil", "Round", "Sqrt", "Log", "Reciprocal", "Pow", "Pow", "Asinh")  # fmt: skip
    if kind in ("Sqrt", "Log", "Reciprocal", "Pow") and (g.half or g.chance(0.9)):
        x = g.op("Add", g.op("Abs", x), 0.5)
    return g.op(kind, x, g.pick(1.0, 2.0, 3.0, 0.5, -0.5, -1.0, 0.0, 1.5)) if kind == "Pow" else g.op(kind, x)


def arithmetic(g, x):
    shape, kind = g.need(x), g.pick("Add", "Add", "Add", "Mul", "Mul", "Mul", "Sub", "Max", "Min", "Div", "number")
    if kind == "number":
        number = np.full([1] * g.pick(0, 0, 1, len(shape), len(shape) + 1), g.pick(0, 1, -1, 0.125, 0.5, 3), g.float)
        return g.either(g.pick("Add", "Mul", "Mul", "Sub"), x, number)
    if kind == "Div":
        return g.op(kind, x, g.pick(2.0, -8.0, 1.0, np.abs(g.normal(*shape[-1:])) + g.float(0.5)))
    if shape and shape[-1] == 1 and g.chance(0.5):
        return g.either(kind, x, g.normal(g.between(2, 5)))
    return g.either(kind, x, g.other(shape))


def spelt_activation(g, x):
    g.need(x)
    kind = g.pick("gelu", "tanh", "swish", "hard")
    y = x if g.chance(0.9) else g.constant(g.other(g.shape(x)))
    if kind == "swish":
        return g.either("Mul", y, g.op("Sigmoid", x))
    if kind == "hard":
        gate = g.op("Clip", g.either("Add", x, g.near(3)), g.pick(0.0, 0.0, 0.0, -1.0), g.near(6))
        return g.op("Div", g.either("Mul", y, gate), g.near(6))
    if kind == "gelu":
        curve = g.op("Erf", g.op("Div", x, g.near(2**0.5)))
    else:
        cube = g.either("Mul", g.op("Pow", x, 3.0), g.near(0.044715))
        curve = g.op("Tanh", g.either("Mul", g.either("Add", x, cube), g.near(0.7978845608)))
    return g.either("Mul", g.either("Mul", y, g.either("Add", curve, g.near(1))), g.near(0.5))


def choose(g, x):
    shape, dtype = g.need(x, kinds="fiu"), g.values[x].dtype
    test = g.raw(g.pick("Less", "Greater", "Equal", "LessOrEqual"), x, g.other(shape, dtype))
    if g.chance(0.4):
        test = g.raw(g.pick("And", "Or", "Xor"), test, g.other(shape, np.bool_))
    test = test if g.chance(0.85) else np.full([1] * g.between(0, 3), g.chance(0.5))
    return g.op("Where", test, *[x, g.other(shape, dtype)][:: g.pick(1, -1)])
