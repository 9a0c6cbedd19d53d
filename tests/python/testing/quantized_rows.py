"""Quantised layers between stored integers, and the operators that take such integers themselves."""

import zlib

import numpy as np
import onnx
from graphs import Case, Graph
from operator_rows import Live, i32, ints, row, w, x

U8, I8, U16, I16 = np.uint8, np.int8, np.uint16, np.int16


class Layer(Graph):
    """One operator between DequantizeLinear and QuantizeLinear, fed with stored integers."""

    def __init__(self, name, dtype):
        super().__init__(zlib.crc32(name.encode()))
        self.dtype = dtype

    def x(self, *shape, low=-3.0, high=4.0):
        limits = np.iinfo(self.dtype)
        scale = np.float32((high - low) / (limits.max - limits.min))
        stored = self.input(
            f"x{len(self.inputs)}", self.rng.integers(limits.min, limits.max + 1, shape).astype(self.dtype)
        )
        return self._dequantize(stored, scale, np.array(limits.min + round(-low / scale), self.dtype))

    def positive(self, *shape):
        """From 1 to 4, in a type that starts at zero."""
        result, limits = self.x(*shape, low=0), np.iinfo(self.dtype)
        (levels,) = self.samples[self.inputs[-1].name]
        np.maximum(levels, limits.min + (limits.max - limits.min) // 4, out=levels)
        return result

    def dying(self, *shape):
        """Weights with a scale for each channel, one of which training has brought close to zero."""
        values = self.normal(*shape)
        values[1] *= 1e-9
        return self.weight(values, axis=0)

    def batch_norm(self, *shape):
        image, count = self.x(*shape), shape[1]
        gamma, mean = self.weight(self.normal(count, mean=1, std=0.5), U8), self.weight(self.normal(count), U8)
        variance = self.weight(self.rng.uniform(0.2, 3, count).astype(np.float32), U8)
        return self.op("BatchNormalization", image, gamma, self.bias(self.normal(count), image, gamma), mean, variance)

    def filtered(self, kind, shape, *, axis=0, dtype=I8, size=(1, 8, 7, 7), **attributes):
        image, kernel = self.x(*size), self.weight(self.normal(*shape), dtype, axis)
        outputs = shape[1 if kind == "ConvTranspose" else 0]
        return self.op(kind, image, kernel, self.bias(self.normal(outputs), image, kernel), **attributes)

    def asymmetric_gemm(self):
        rows = self.x(16, 64)
        matrix = self._dequantize(self.rng.integers(0, 256, (64, 40), U8), np.float32(0.01), U8(99))
        return self.op("Gemm", rows, matrix, self.bias(self.normal(40, std=9), rows, matrix))

    def normalised(self, kind, count, dtype=I8, size=(2, 8, 5, 16)):
        image, gamma = self.x(*size), self.weight(self.normal(count, mean=1, std=0.3), dtype)
        return self.op(kind, image, gamma, self.bias(self.normal(count), image, gamma))

    def int4(self, *shape, axis, block=0):
        """A weight of 4 bits, with scales along `axis` or in blocks along it."""
        grid = (
            [-(-size // block) if index == axis else size for index, size in enumerate(shape)]
            if block
            else [shape[axis]]
        )
        name = f"nibbles{len(self.constants)}"
        self.constants.append(
            onnx.helper.make_tensor(name, onnx.TensorProto.INT4, shape, self.rng.integers(-8, 8, shape).ravel())
        )
        return self.op("DequantizeLinear", name, self.rng.uniform(0.05, 0.2, grid), axis=axis, block_size=block)

    def finish(self, y, dtype=None) -> Case:
        self.qdq(y, dtype or self.dtype)
        return self.case(self.nodes.pop().input[0], tolerance=0)


# fmt: off
PRODUCTS = {
    "conv": lambda g: g.filtered("Conv", (6, 8, 3, 3), pads=[1] * 4),
    "conv-per-tensor": lambda g: g.filtered("Conv", (6, 8, 3, 3), axis=None, dtype=U8, strides=[2, 2]),
    "conv-unsigned-per-channel": lambda g: g.filtered("Conv", (6, 8, 1, 1), dtype=U8),
    "conv-depthwise": lambda g: g.filtered("Conv", (8, 1, 3, 3), group=8, pads=[1] * 4),
    "conv-grouped": lambda g: g.filtered("Conv", (6, 4, 3, 3), group=2, dilations=[2, 2]),
    "conv-1d": lambda g: g.filtered("Conv", (6, 8, 3), size=(2, 8, 9)),
    "conv-relu": lambda g: g.op("Relu", g.filtered("Conv", (6, 8, 3, 3))),
    "conv-int4": lambda g: g.op("Conv", g.x(1, 8, 5, 5), g.int4(6, 8, 3, 3, axis=0)),
    "gemm": lambda g: g.filtered("Gemm", (6, 32), size=(5, 32), transB=1),
    "gemm-per-tensor": lambda g: g.filtered("Gemm", (64, 64), axis=None, dtype=U8, size=(16, 64)),
    "gemm-asymmetric": lambda g: g.asymmetric_gemm(),
    "matmul": lambda g: g.op("MatMul", g.x(2, 5, 32), g.weight(g.normal(32, 6), axis=1)),
    "matmul-per-tensor": lambda g: g.op("MatMul", g.x(2, 5, 32), g.weight(g.normal(32, 6), U8)),
    "matmul-live": lambda g: g.op("MatMul", g.x(1, 2, 5, 16), g.x(1, 2, 16, 6, low=-1)),
}

OTHER_LAYERS = {
    "conv-wide-weights": lambda g: g.filtered("Conv", (6, 8, 3, 3), dtype=I16, axis=None),
    "conv-wide-padding": lambda g: g.filtered("Conv", (6, 8, 1, 3), pads=[2, 4, 1, 0]),
    "conv-after-pad": lambda g: g.op("Conv", g.qdq_like(g.op("Pad", x := g.x(1, 8, 9, 7), [0, 0, 4, 0, 0, 0, 2, 2]), x),
        g.weight(g.normal(4, 8, 3, 3))),
    "conv-3d": lambda g: g.filtered("Conv", (3, 2, 2, 2, 2), size=(1, 2, 4, 4, 4)),
    "conv-transpose": lambda g: g.filtered("ConvTranspose", (8, 4, 3, 3), axis=1, strides=[2, 2]),
    "conv-transpose-border": lambda g: g.filtered("ConvTranspose", (8, 4, 3, 3), axis=1, strides=[2, 2],
        output_padding=[1, 1]),
    "matmul-blocks": lambda g: g.op("MatMul", g.x(5, 40), g.int4(40, 6, axis=0, block=16)),
    "add": lambda g: g.op("Add", g.x(2, 4, 9), g.x(4, 1, low=-1)),
    "add-constant": lambda g: g.op("Add", g.x(2, 4, 9), g.weight(g.normal(9), g.dtype)),
    "sub": lambda g: g.op("Sub", g.x(2, 4, 9), g.x(2, 4, 9, low=-1)),
    "mul": lambda g: g.op("Mul", g.x(2, 4, 9), g.x(9, low=-1)),
    "div-constant": lambda g: g.op("Div", g.x(2, 4, 9), g.weight(np.array(2.5, np.float32), g.dtype)),
    "max": lambda g: g.op("Max", g.x(2, 4, 9), g.x(2, 4, 9, low=-1)),
    "requantise": lambda g: g.op("Clip", g.x(4, 30), -1.0, 2.0),
    "relu": lambda g: g.op("Relu", g.x(4, 30)),
    "leaky-relu": lambda g: g.op("LeakyRelu", g.x(4, 30), alpha=0.1),
    "sigmoid": lambda g: g.op("Sigmoid", g.x(4, 30)),
    "tanh": lambda g: g.op("Tanh", g.x(4, 30)),
    "gelu": lambda g: g.op("Gelu", g.x(4, 30)),
    "hard-swish": lambda g: g.op("HardSwish", g.x(4, 30)),
    "hard-sigmoid": lambda g: g.op("HardSigmoid", g.x(4, 30)),
    "erf": lambda g: g.op("Erf", g.x(4, 30)),
    "softmax": lambda g: g.op("Softmax", g.x(2, 4, 12)),
    "layer-norm": lambda g: g.normalised("LayerNormalization", 16),
    "instance-norm": lambda g: g.normalised("InstanceNormalization", 8, U8),
    "mean": lambda g: g.op("ReduceMean", g.x(2, 6, 9), [1]),
    "largest": lambda g: g.op("ReduceMax", g.x(1, 33, 1), keepdims=0),
    "running-total": lambda g: g.op("CumSum", g.x(9, 2), np.int64(0)),
    "pad-reflect": lambda g: g.op("Pad", g.x(2, 3, 5, 4, high=9), [0, 1, 2, 0, 0, 0, 1, 0], mode="reflect"),
    "prelu": lambda g: g.op("PRelu", g.x(3, 2, 9), g.x(3, 2, 9, low=-1)),
    "global-pool": lambda g: g.op("GlobalAveragePool", g.x(2, 8, 5, 5)),
    "average-pool": lambda g: g.op("AveragePool", g.x(1, 8, 7, 7), kernel_shape=[3, 3], pads=[1] * 4),
    "average-pool-uneven": lambda g: g.op("AveragePool", g.x(1, 8, 7, 7), kernel_shape=[3, 3], pads=[0, 2, 1, 0]),
    "max-pool": lambda g: g.op("MaxPool", g.x(1, 8, 7, 7), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "concat": lambda g: g.op("Concat", g.x(2, 4, 9), g.x(2, 3, 9, low=-1), axis=1),
    "pad": lambda g: g.op("Pad", g.x(1, 3, 4, 5), [0, 0, 1, 2, 0, 0, 2, 0], 1.5),
    "resize": lambda g: g.op("Resize", g.x(1, 4, 5, 5), "", [1.0, 1.0, 2.0, 2.0], mode="linear"),
    "transpose": lambda g: g.op("Transpose", g.x(2, 3, 2, 3, 2, 2), perm=[5, 0, 3, 1, 4, 2]),
    "where": lambda g: g.op("Where", g.input("c", g.normal(4, 9) > 0), g.x(4, 9), g.x(4, 9, low=-1)),
}

# More rows for chips without fp16. A chip that has it computes many of these in fp16.
COMPOSED_LAYERS = {
    "prelu-by-channel": lambda g: g.op("PRelu", g.x(1, 8, 5, 5), g.weight(g.normal(8, 1, 1, std=0.3), g.dtype)),
    "conv-3d-padded": lambda g: g.filtered("Conv", (8, 16, 3, 3, 3), size=(1, 16, 5, 6, 6), pads=[1] * 6,
        strides=[2, 1, 1]),
    "conv-3d-grouped": lambda g: g.filtered("Conv", (6, 2, 3, 1, 2), size=(2, 4, 5, 4, 4), group=2),
    "conv-transpose-3d": lambda g: g.filtered("ConvTranspose", (4, 3, 2, 2, 2), axis=1, size=(1, 4, 3, 3, 3),
        strides=[2] * 3),
    "conv-scaling": lambda g: g.filtered("Conv", (8, 1, 1, 1), group=8),
    "batch-norm": lambda g: g.batch_norm(2, 8, 5, 5),
    "batch-norm-rows": lambda g: g.batch_norm(6, 8),
    "lrn": lambda g: g.op("LRN", g.x(1, 8, 5, 5), size=5),
    "lrn-strong": lambda g: g.op("LRN", g.x(1, 8, 5, 5), size=3, alpha=0.5, beta=0.6, bias=2.0),
    "l2-norm": lambda g: g.op("LpNormalization", g.x(2, 5, 32)),
    "l2-norm-of-channels": lambda g: g.op("LpNormalization", g.x(1, 8, 5, 5), axis=1),
    "average-pool-ceil": lambda g: g.op("AveragePool", g.x(1, 8, 8, 8), kernel_shape=[3, 3], strides=[2, 2],
        ceil_mode=1),
    "average-pool-ceil-padded": lambda g: g.op("AveragePool", g.x(1, 8, 8, 8), kernel_shape=[3, 3], strides=[2, 2],
        ceil_mode=1, pads=[1] * 4, count_include_pad=1),
    "average-pool-3d": lambda g: g.op("AveragePool", g.x(1, 4, 4, 4, 4), kernel_shape=[2] * 3, strides=[2] * 3),
    "resize-cubic": lambda g: g.op("Resize", g.x(1, 4, 5, 5), "", [1.0, 1.0, 2.0, 2.0], mode="cubic"),
    "resize-nearest": lambda g: g.op("Resize", g.x(1, 4, 5, 5), "", [1.0, 1.0, 2.0, 2.0]),
    "grid-sample": lambda g: g.op("GridSample", g.x(1, 4, 6, 7), g.x(1, 5, 5, 2, low=-1.2, high=1.2)),
    "grid-sample-border": lambda g: g.op("GridSample", g.x(2, 4, 6, 7), g.x(2, 5, 5, 2, low=-1.2, high=1.2),
        padding_mode="border", align_corners=1),
    "grid-sample-nearest": lambda g: g.op("GridSample", g.x(1, 4, 6, 7), g.x(1, 5, 5, 2, low=-1.23, high=1.3),
        mode="nearest", padding_mode="reflection"),
    "running-total-backwards": lambda g: g.op("CumSum", g.x(2, 3, 40), np.int64(2), reverse=1, exclusive=1),
    "log-softmax": lambda g: g.op("LogSoftmax", g.x(4, 12)),
    "log": lambda g: g.op("Log", g.positive(4, 30)),
    "exp": lambda g: g.op("Exp", g.x(4, 30)),
    "sqrt": lambda g: g.op("Sqrt", g.x(4, 30, low=0)),
    "reciprocal": lambda g: g.op("Reciprocal", g.positive(4, 30)),
    "div": lambda g: g.op("Div", g.x(4, 30), g.positive(4, 30)),
    "square": lambda g: g.op("Pow", g.x(4, 30), g.weight(np.array(2, np.float32), g.dtype)),
    "abs": lambda g: g.op("Abs", g.x(4, 30)),
    "neg": lambda g: g.op("Neg", g.x(4, 30)),
    "sin": lambda g: g.op("Sin", g.x(4, 30)),
    "elu": lambda g: g.op("Elu", g.x(4, 30)),
    "softplus": lambda g: g.op("Softplus", g.x(4, 30)),
    "outer-sum": lambda g: g.op("Reshape", g.qdq(g.op("Add", g.qdq_like(g.op("Reshape", x := g.x(1, 1, 3), [3, 1]), x),
        g.weight(g.normal(1, 5), g.dtype)), g.dtype), [1, 3, 1, 5]),
    "mish": lambda g: g.op("Mish", g.x(4, 30)),
    "gelu-tanh": lambda g: g.op("Gelu", g.x(4, 30), approximate="tanh"),
    "quick-gelu": lambda g: g.op("ms.QuickGelu", g.x(4, 30)),
    "thresholded-relu": lambda g: g.op("ThresholdedRelu", g.x(4, 30), alpha=0.7),
    "sum": lambda g: g.op("Sum", g.x(4, 9), g.x(4, 9, low=-1), g.x(9)),
    "mean-of-rank-five": lambda g: g.op("ReduceMean", g.x(2, 3, 4, 3, 5), [1, 3]),
    "group-norm": lambda g: g.op("GroupNormalization", image := g.x(1, 8, 5, 8),
        gamma := g.weight(g.normal(8, mean=1, std=0.3), U8), g.bias(g.normal(8), image, gamma), num_groups=2),
    "rms-norm": lambda g: g.op("SimplifiedLayerNormalization", g.x(1, 5, 32),
        g.weight(g.normal(32, mean=1, std=0.3), U8)),
    "gemm-scaled": lambda g: g.filtered("Gemm", (6, 32), size=(5, 32), transB=1, alpha=0.5),
    "conv-transpose-depthwise": lambda g: g.op("ConvTranspose", g.x(1, 8, 5, 5), g.weight(g.normal(8, 1, 4, 4)),
        group=8, strides=[2, 2], pads=[1] * 4),
    "conv-dead-channel": lambda g: g.op("Conv", g.x(1, 8, 7, 7), g.dying(8, 1, 3, 3), group=8),
    "matmul-weights-first": lambda g: g.op("MatMul", g.weight(g.normal(6, 16), U8), g.x(2, 16, 5)),
    "batch-norm-channels-last": lambda g: g.op("BatchNormalization",
        g.qdq(g.filtered("Conv", (8, 8, 1, 1)), g.dtype), *(g.normal(8) for _ in "gbm"), g.normal(8) ** 2 + 0.1),
    "layer-norm-of-floats": lambda g: g.op("LayerNormalization", g.x(1, 9, 64), g.normal(64, mean=1, std=0.3),
        g.normal(64)),
    "l2-norm-of-one": lambda g: g.op("LpNormalization", g.x(1, 20, 1)),
    "log-softmax-of-channels": lambda g: g.op("LogSoftmax", g.x(1, 5, 6, 7), axis=1),
    "grid-sample-large": lambda g: g.op("GridSample", g.x(1, 35, 20, 33), g.x(1, 17, 19, 2, low=-1.43, high=1.5),
        mode="nearest", padding_mode="reflection"),
    "max-of-floats": lambda g: g.op("Max", g.normal(4, 16), g.x(4, 16)),
    "masked": lambda g: g.op("Sigmoid", g.qdq_like(g.op("Where", g.input("c", g.normal(4, 9) > 0), x := g.x(4, 9),
        -3e38), x)),
    "flags": lambda g: g.op("Mul", g.op("Cast", g.input("c", g.normal(4, 9) > 0), to=1), g.x(4, 9)),
    "pixels": lambda g: g.op("Div", g.op("Cast", g.input("p", g.rng.integers(0, 256, (3, 8, 8), U8)), to=1), 255.0),
    "top-k": lambda g: g.multi("TopK", 2, g.x(3, 20), [4])[0],
    "scatter": lambda g: g.op("ScatterND", g.x(6, 4), [[1], [3]], g.x(2, 4, low=-1)),
    "depth-to-space": lambda g: g.op("DepthToSpace", g.x(1, 8, 3, 3), blocksize=2, mode="CRD"),
}
# fmt: on

LAYERS = PRODUCTS | OTHER_LAYERS


def layer(name, dtype, result=None) -> Case:
    g = Layer(name, dtype)
    return g.finish((LAYERS | COMPOSED_LAYERS)[name](g), result)


def stored(*shape, dtype=U8, live=True):
    return ints(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype, live=live)


def real(*shape, scale=0.03, zero=120):
    """Stored integers with their scale and zero point."""
    return stored(*shape), scale, U8(zero)


def weights(*shape):
    """Seven bits, because ONNX Runtime's own sums of eight saturate on some processors."""
    return ints(-64, 64, *shape, dtype=I8, live=False)


def scales(*shape):
    return w(*shape, low=0.02, scale=0.003)


def packed(*shape):
    return stored(*shape, live=False)


BIAS = ints(-3000, 3000, 4, dtype=np.int32, live=False)
ZEROS = np.zeros(4, I8)

# fmt: off
OPERATORS = [
    *(row(f"QuantizeLinear {np.dtype(t).name}", x(3, 40, scale=4), 0.05, t(9)) for t in (U8, I8, U16, I16)),
    *(row(f"DequantizeLinear {np.dtype(t).name}", stored(3, 40, dtype=t), 0.05, t(9)) for t in (U8, I8, U16, I16)),
    row("QuantizeLinear per axis", x(3, 4, 5), scales(4), U8([100, 120, 3, 250])),
    row("QuantizeLinear blocks", x(3, 10), scales(3, 3), weights(3, 3), block_size=4),
    row("QuantizeLinear live scale", x(3, 10), Live(0.03, np.float32), Live(7, I8)),
    row("QuantizeLinear half", x(3, 10, dtype=np.float16), np.float16(0.03), U8(128)),
    row("DequantizeLinear per axis", stored(3, 4, 5), scales(5), packed(5), axis=-1),
    row("DequantizeLinear blocks", stored(10, 3), scales(3, 3), packed(3, 3), axis=0, block_size=4),
    row("DequantizeLinear int32", ints(-9999, 9999, 3, 4, dtype=np.int32), 0.01),
    row("QLinearConv", *real(1, 3, 6, 6), weights(4, 3, 3, 3), scales(4), ZEROS, 0.3, U8(110), BIAS, pads=[1] * 4),
    row("QLinearMatMul", *real(2, 3, 16), weights(16, 4), scales(4), ZEROS, 0.2, U8(110)),
    row("ms.QGemm", *real(3, 16), weights(4, 16), scales(4), ZEROS, BIAS, 0.2, U8(110), transB=1),
    row("ms.QGemm to floats", *real(16, 3), weights(16, 4), 0.02, I8(0), BIAS, transA=1, alpha=0.5),
    row("ms.QLinearAdd", *real(3, 8), *real(8, zero=20), 0.06, U8(70)),
    row("ms.QLinearMul", *real(3, 8), *real(3, 1, zero=20), 0.2, U8(120)),
    row("ms.QLinearSigmoid", *real(3, 8), 1 / 256, U8(0)),
    row("ms.QLinearLeakyRelu", *real(3, 8), 0.02, U8(40), alpha=0.2),
    row("ms.QLinearConcat", 0.04, U8(100), *real(3, 8), *real(2, 8, zero=20), axis=0),
    row("ms.QLinearWhere", ints(0, 2, 3, 8, dtype=bool), *real(3, 8), *real(8, zero=20), 0.04, U8(100)),
    row("ms.QLinearAveragePool", *real(1, 5, 5, 8), 0.02, U8(120), kernel_shape=[2, 2], channels_last=1),
    row("ms.QLinearGlobalAveragePool", *real(2, 8, 3, 3), 0.02, U8(120)),
    row("ConvInteger", stored(1, 4, 6, 6), packed(6, 2, 3, 3), U8(120), U8(131), pads=[1] * 4, group=2),
    row("MatMulInteger", stored(2, 3, 40), weights(40, 4), U8(120), I8([1, -2, 3, 0])),
    row("ms.DynamicQuantizeMatMul", x(2, 3, 40), weights(40, 4), scales(4), ZEROS, w(4)),
    row("ms.DynamicQuantizeLSTM", x(6, 1, 5), weights(1, 5, 16), weights(1, 4, 16), w(1, 32), "", "", "", "",
        scales(1, 16), np.zeros((1, 16), I8), scales(1, 16), np.zeros((1, 16), I8), hidden_size=4, outputs=3),
    row("ms.DynamicQuantizeLSTM both ways", x(6, 2, 5), ints(0, 128, 2, 5, 16, dtype=U8, live=False),
        ints(0, 128, 2, 4, 16, dtype=U8, live=False), "", i32(4, 4), x(2, 2, 4), x(2, 2, 4), w(2, 12), scales(2),
        U8([60, 70]), scales(2), U8([64, 50]), hidden_size=4, direction="bidirectional", outputs=3),
    row("ms.MatMulIntegerToFloat", stored(2, 3, 40), weights(40, 4), Live(0.03, np.float32), scales(4), Live(120, U8),
        ZEROS, w(4)),
    row("ms.QAttention", stored(2, 5, 8), weights(8, 24), w(24), 0.01, 0.01, i32(5, 3), U8(120), I8(0), num_heads=2),
    row("ms.QEmbedLayerNormalization", ints(0, 9, 2, 4, dtype=np.int32), ints(0, 2, 2, 4, dtype=np.int32), packed(9, 8),
        packed(6, 8), packed(2, 8), packed(8), packed(8), i32([1, 1, 1, 0], [1, 1, 0, 0]), *[0.01] * 5, *[U8(120)] * 5,
        outputs=2),
    row("ms.MatMulNBits", x(2, 3, 64), packed(6, 2, 16), scales(6, 2), K=64, N=6, block_size=32),
    row("ms.MatMulNBits with zero points", x(3, 40), packed(6, 3, 8), scales(18), packed(6, 2), "", w(6), K=40, N=6,
        block_size=16),
    row("ms.MatMulNBits with float zero points", x(1, 32), packed(6, 2, 8), scales(6, 2), w(6, 2, low=8), K=32, N=6,
        block_size=16),
    row("ms.MatMulNBits of 8 bits", x(3, 64), packed(6, 2, 32), scales(6, 2), packed(6, 2), K=64, N=6, block_size=32,
        bits=8),
    row("ms.MatMulNBits of 2 bits", x(3, 64), packed(6, 2, 8), scales(6, 2), K=64, N=6, block_size=32, bits=2),
    row("ms.GatherBlockQuantized", packed(9, 24), Live([[0, -1], [4, 4]]), scales(9, 3), block_size=16),
    row("ms.GatherBlockQuantized with zero points", packed(9, 24), Live([3, 8]), scales(9, 3), packed(9, 2),
        block_size=16),
    row("ms.GatherBlockQuantized of 8 bits", packed(9, 32), Live([3, 9, -10]), scales(9, 2), packed(9, 2),
        block_size=16, bits=8),
]
# fmt: on
