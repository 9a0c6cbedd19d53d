"""Formulas whose operands and results fit fp16 are right in it, however they are spelled."""

import numpy as np
import pytest
from graphs import HALF, Graph, error, run
from onnx.reference import ReferenceEvaluator


def mean(g, x, axes):
    return g.op("ReduceMean", x, axes)


def total(g, x, axes=(-1,), keepdims=1):
    return g.op("ReduceSum", x, list(axes), keepdims=keepdims)


def square(g, x):
    return g.op("Pow", x, 2.0)


def centred(g, x, axes):
    return g.op("Sub", x, mean(g, x, axes))


def deviation(g, x, axes, epsilon=1e-12):
    return g.op("Sqrt", g.op("Add", mean(g, square(g, x), axes), epsilon))


def layer_norm(axes):
    return lambda g, x: g.op("Div", centred(g, x, axes), deviation(g, centred(g, x, axes), axes))


def means_by_sums(g, x):
    def average(v):
        return g.op("Unsqueeze", g.op("Div", total(g, v, [1], keepdims=0), 8.0), [1])

    rest = g.op("Sub", x, average(x))
    return g.op("Mul", rest, g.op("Pow", g.op("Add", average(g.op("Mul", rest, rest)), 1e-12), -0.5))


def difference_of_means(g, x):
    variance = g.op("Max", g.op("Sub", mean(g, square(g, x), [-1]), square(g, mean(g, x, [-1]))), 0.0)
    inverse = g.op("Reciprocal", g.op("Sqrt", g.op("Add", variance, 1e-12)))
    return g.op("Mul", centred(g, x, [-1]), g.op("Mul", inverse, g.normal(16, mean=1, std=0.1)))


def unbiased_deviation_plus_epsilon(g, x):
    rest = centred(g, x, [-1])
    spread = g.op("Sqrt", g.op("Div", g.op("Mul", mean(g, square(g, rest), [-1]), 16.0), 15.0))
    return g.op("Div", g.op("Mul", g.normal(16, mean=1, std=0.1), rest), g.op("Add", spread, 1e-4))


def gain_and_offset(g, x):
    gain = g.op("Reciprocal", deviation(g, centred(g, x, [-1]), [-1], 1e-8))
    return g.op("Sub", g.op("Mul", x, gain), g.op("Mul", mean(g, x, [-1]), gain))


def normalize_with_expand(g, x):
    length = g.op("Pow", total(g, square(g, g.op("Abs", x)), [1]), 0.5)
    return g.op("Div", x, g.op("Expand", g.op("Clip", length, 1e-12), [2, 8, 3, 16]))


def cosine(lengths):
    def build(g, x):
        y = g.op("Add", x, g.op("Gather", x, np.roll(np.arange(16), 1), axis=3))
        squares = (total(g, g.op("Mul", v, v), keepdims=0) for v in (x, y))
        return g.op("Div", total(g, g.op("Mul", x, y), keepdims=0), lengths(g, *squares))

    return build


def magnitude(g, x):
    return g.op("Sqrt", g.op("Add", *(square(g, part) for part in g.multi("Split", 2, x, axis=1, num_outputs=2))))


ROOTS = {
    "channel_first": layer_norm([1]),
    "last_axis": layer_norm([3]),
    "over_the_picture": layer_norm([2, 3]),
    "axes_apart": layer_norm([1, 3]),
    "rms_channel_first": lambda g, x: g.op("Div", x, deviation(g, x, [1])),
    "operator_over_two_axes": lambda g, x: g.op("LayerNormalization", x, g.normal(3, 16), axis=2, epsilon=1e-12),
    "instance_norm": lambda g, x: g.op("InstanceNormalization", x, g.normal(8), g.normal(8), epsilon=1e-12),
    "group_norm": lambda g, x: g.op("GroupNormalization", x, g.normal(8), g.normal(8), num_groups=2, epsilon=1e-12),
    "means_by_sums": means_by_sums,
    "difference_of_means": difference_of_means,
    "unbiased_deviation_plus_epsilon": unbiased_deviation_plus_epsilon,
    "gain_and_offset": gain_and_offset,
    "normalize_with_expand": normalize_with_expand,
    "l2_operator": lambda g, x: g.op("Div", x, g.op("Max", g.op("ReduceL2", x, [-1]), 1e-12)),
    "l2_with_a_high_floor": lambda g, x: g.op("Div", x, g.op("Max", g.op("Sqrt", total(g, square(g, x))), 1e-3)),
    "l2_by_inverse_root": lambda g, x: g.op(
        "Mul", x, g.op("Reciprocal", g.op("Sqrt", g.op("Max", g.op("ReduceSumSquare", x, [-1]), 1e-12)))
    ),
    "cosine_of_one_root": cosine(lambda g, a, b: g.op("Max", g.op("Sqrt", g.op("Mul", a, b)), 1e-8)),
    "cosine_of_two_roots": cosine(lambda g, a, b: g.op("Add", g.op("Mul", g.op("Sqrt", a), g.op("Sqrt", b)), 1e-8)),
    "length": lambda g, x: g.op("Sqrt", total(g, square(g, x), keepdims=0)),
    "deviation": lambda g, x: deviation(g, centred(g, x, [2, 3]), [2, 3], 1e-7),
    "magnitude": magnitude,
}


def exp(g, x):
    return g.op("Exp", x)


def one_plus_exp(g, x):
    return g.op("Add", 1.0, exp(g, x))


EXPONENTIALS = {
    "softplus": lambda g, x: g.op("Log", one_plus_exp(g, x)),
    "log_sigmoid": lambda g, x: g.op("Log", g.op("Sigmoid", x)),
    "log_of_the_rest": lambda g, x: g.op("Log", g.op("Sub", 1.0, g.op("Sigmoid", g.op("Min", x, 8.0)))),
    "log_softmax": lambda g, x: g.op("Log", g.op("Softmax", x, axis=1)),
    "log_softmax_plus_epsilon": lambda g, x: g.op("Log", g.op("Add", g.op("Softmax", x), 1e-12)),
    "log_of_clipped_softmax": lambda g, x: g.op("Log", g.op("Clip", g.op("Softmax", x), 1e-12, 0.999)),
    "log_sum_exp": lambda g, x: g.op("Log", total(g, exp(g, x), keepdims=0)),
    "log_mean_exp": lambda g, x: g.op("Log", mean(g, exp(g, x), [1, 2])),
    "log_add_exp": lambda g, x: g.op("Log", g.op("Add", exp(g, x), exp(g, g.op("Neg", x)))),
    "softmax": lambda g, x: g.op("Div", exp(g, x), total(g, exp(g, x))),
    "softmax_over_two_axes": lambda g, x: g.op("Mul", exp(g, x), g.op("Reciprocal", total(g, exp(g, x), [1, 3]))),
    "softmax_with_epsilon": lambda g, x: g.op("Div", exp(g, x), g.op("Add", total(g, exp(g, x), [2]), 1e-3)),
    "sigmoid": lambda g, x: g.op("Div", exp(g, x), one_plus_exp(g, x)),
    "tanh": lambda g, x: g.op("Div", g.op("Sub", exp(g, x), 1.0), one_plus_exp(g, x)),
}

TARGETS = {
    "htp": ("htp", {}),
    "htp_without_rewrites": ("htp", {"disable_rewrites": "all"}),
    "npu_on_cpu": ("cpu", {"npu_rewrites": "1"}),
}


def wrong_rows(rows, levels, target):
    """The error of each row that is wrong. They share one model, with an input each, since a compile is slow."""
    g = Graph(1)
    noise = g.normal(2, 8, 3, 16)
    noise[1, :, 1] = 0
    # The inputs are exact in fp16, so that only the formulas round.
    samples = [(noise * level).astype(np.float16).astype(np.float32) for level in levels]
    case = g.case(*(build(g, g.input(name, *samples)) for name, build in rows.items()), tolerance=HALF)
    backend, options = TARGETS[target]
    # ONNX Runtime's own Sigmoid is too coarse in its tails to take the logarithm of.
    expected = [ReferenceEvaluator(case.model).run(None, feed) for feed in case.feeds]
    assert all(np.isfinite(want).all() for results in expected for want in results)
    actual = run(case, backend, options=options)
    errors = {
        (name, level): error([[want]], [[got]])
        for level, *results in zip(levels, expected, actual, strict=True)
        for name, want, got in zip(rows, *results, strict=True)
    }
    return {row: found for row, found in errors.items() if not found <= (HALF if backend == "htp" else 1e-4)}


@pytest.mark.parametrize("target", TARGETS)
def test_roots_of_squares(target):
    assert wrong_rows(ROOTS, [1, 400, 4000, 5e-4], target) == {}


@pytest.mark.parametrize("target", TARGETS)
def test_exponentials(target):
    assert wrong_rows(EXPONENTIALS, [1, 12], target) == {}
