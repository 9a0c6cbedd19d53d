"""Seeded random graphs over images, with branches that meet again. Each is run at every size that it has feeds for."""

import numpy as np
from graphs import Case, Graph

SIZES = [(1, 8, 10), (2, 7, 6), (1, 12, 9)]  # batch, height and width


class RandomGraph(Graph):
    """Every step takes an image of `channels` and gives one of the same batch, height and width."""

    def __init__(self, seed, dtype, dynamic):
        super().__init__(seed)
        self.dtype = dtype
        self.channels = self.pick(4, 8)
        sizes = SIZES if dynamic else [self.pick(*SIZES)]
        samples = [self.normal(batch, self.channels, height, width) for batch, height, width in sizes]
        self.images = [
            self.settle(self.input("x", *samples, shape=["n", self.channels, "h", "w"] if dynamic else None))
        ]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def settle(self, x):
        """Quantised graphs leave an occasional float island."""
        return self.qdq(x, self.dtype) if self.dtype and self.rng.random() < 0.85 else x

    def parameter(self, *shape, **options):
        values = self.normal(*shape, **options)
        return self.weight(values, self.dtype) if self.dtype and self.rng.random() < 0.7 else values

    def activation(self, x):
        kind = self.pick(
            "Relu", "Sigmoid", "Tanh", "Gelu", "HardSwish", "LeakyRelu", "Elu", "Abs", "Neg", "Erf", "Clip"
        )
        return self.op(kind, x, -0.5, 1.0) if kind == "Clip" else self.op(kind, x)

    def convolution(self, x):
        return self.conv(x, self.channels, self.channels, self.pick(1, 3, 5))

    def padded_convolution(self, x):
        before = self.pick(0, 1, 2)
        x = self.op("Pad", x, [0, 0, before, 1, 0, 0, 2 - before, 1], mode=self.pick("constant", "reflect", "edge"))
        groups = self.pick(1, 2, self.channels)
        return self.op(
            "Conv", self.settle(x), self.parameter(self.channels, self.channels // groups, 3, 3, std=0.2), group=groups
        )

    def merge(self, x):
        return self.op(self.pick("Add", "Sub", "Mul", "Max", "Min"), x, self.pick(*self.images))

    def affine(self, x):
        operands = [x, self.parameter(*self.pick((), (self.channels, 1, 1), (1, self.channels, 1, 1)), mean=1, std=0.3)]
        return self.op(self.pick("Add", "Sub", "Mul"), *operands[:: self.pick(1, -1)])

    def pool(self, x):
        top, left = self.pick(0, 1, 2), self.pick(0, 1, 2)
        return self.op(self.pick("MaxPool", "AveragePool"), x, kernel_shape=[3, 3], pads=[top, left, 2 - top, 2 - left])

    def gate(self, x):
        axes = self.pick([1], [2, 3], [3], [1, 2])
        summary = self.settle(self.op(self.pick("ReduceMean", "ReduceMax"), x, axes))
        return self.op("Mul", x, self.settle(self.op("Sigmoid", summary)))

    def softmax(self, x):
        return self.op("Mul", self.settle(self.op("Softmax", x, axis=self.pick(1, 2, 3))), self.parameter(mean=4))

    def regroup(self, x):
        first, second = self.multi("Split", 2, x, [1, self.channels - 1], axis=1)
        return self.op("Concat", self.settle(self.activation(self.settle(second))), self.settle(first), axis=1)

    def flip(self, x):
        return self.op("Slice", x, [-1], [-99], [self.pick(1, 2, 3)], [-1])

    def shuffle(self, x):
        groups = self.op("Reshape", x, [0, 2, self.channels // 2, -1])
        return self.op("Reshape", self.op("Transpose", groups, perm=[0, 2, 1, 3]), self.op("Shape", x))

    def in_other_order(self, x):
        order = self.rng.permutation(4)
        y = self.settle(self.activation(self.settle(self.op("Transpose", x, perm=order.tolist()))))
        return self.op("Transpose", y, perm=np.argsort(order).tolist())

    def there_and_back(self, x):
        small = self.settle(self.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]))
        return self.op("Resize", small, "", "", self.op("Shape", x), mode=self.pick("nearest", "linear"))

    def tokens(self, x):
        rows = self.settle(self.op("Transpose", self.op("Reshape", x, [0, 0, -1]), perm=[0, 2, 1]))
        y = self.settle(self.linear(rows, self.channels, self.channels))
        y = self.settle(self.op("Add", y, self.parameter(self.channels)))
        if self.pick(False, True):
            scores = self.settle(self.op("MatMul", y, self.op("Transpose", rows, perm=[0, 2, 1])))
            scores = self.settle(self.op("Softmax", self.settle(self.op("Mul", scores, 0.05))))
            y = self.settle(self.op("Add", self.settle(self.op("MatMul", scores, rows)), rows))
        else:
            y = self.settle(
                self.op("LayerNormalization", y, self.parameter(self.channels, mean=1, std=0.2), epsilon=0.1)
            )
        return self.op("Reshape", self.op("Transpose", y, perm=[0, 2, 1]), self.op("Shape", x))

    STEPS = (activation, convolution, padded_convolution, merge, affine, pool, gate, softmax, regroup, flip, shuffle,
             in_other_order, there_and_back, tokens)  # fmt: skip


def random_case(seed, dtype=None, *, dynamic=False) -> Case:
    g = RandomGraph(seed, dtype, dynamic)
    for _ in range(g.rng.integers(3, 8)):
        g.images.append(g.settle(g.pick(*g.STEPS)(g, g.pick(*g.images[-2:]))))
    return g.case(*dict.fromkeys([g.images[-1], g.images[-2], g.pick(*g.images[1:])]), tolerance=0)
