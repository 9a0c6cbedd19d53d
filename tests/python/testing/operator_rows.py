"""Single nodes that the standard's node tests miss. Each row is compared with ONNX Runtime's CPU provider."""

import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from graphs import Case, Graph
from support import noise


@dataclass
class Noise:
    """Seeded floats, or whole numbers below `high`."""

    shape: tuple[int, ...]
    live: bool
    scale: float = 1
    low: float = 0
    high: int | None = None
    dtype: Any = np.float32

    def draw(self, g):
        if self.high is not None:
            return g.rng.integers(self.low, self.high, self.shape).astype(self.dtype)
        return g.normal(*self.shape, std=self.scale, mean=self.low).astype(self.dtype)


@dataclass
class Live:
    """Given values, fed as an input."""

    values: Any
    dtype: Any = None


def x(*shape, **options):
    return Noise(shape, True, **options)


def w(*shape, scale=0.3, **options):
    return Noise(shape, False, scale, **options)


def ints(low, high, *shape, dtype=np.int64, live=True):
    return Noise(shape, live, low=low, high=high, dtype=dtype)


def i32(*values):
    return Live(values, np.int32)


@dataclass
class Row:
    name: str
    kind: str
    inputs: tuple
    outputs: int
    opset: int
    attributes: dict = field(default_factory=dict)

    def case(self) -> Case:
        g = Graph(zlib.crc32(self.name.encode()), self.opset)
        operands = []
        for index, given in enumerate(self.inputs):
            if isinstance(given, Live):
                given = g.input(f"in{index}", np.asarray(given.values, given.dtype))
            elif isinstance(given, Noise):
                given = g.input(f"in{index}", given.draw(g)) if given.live else given.draw(g)
            operands.append(given)
        return g.case(*g.multi(self.kind, self.outputs, *operands, **self.attributes), tolerance=0)


def row(name, *inputs, outputs=1, opset=21, **attributes):
    """`name` is the operator, then words that tell its rows apart."""
    return Row(name.replace(" ", "-"), name.split()[0], inputs, outputs, opset, attributes)


def lstm(name, directions=1, lengths="", **attributes):
    weights = w(directions, 16, 5), w(directions, 16, 4), w(directions, 32)
    state = x(directions, 3, 4), x(directions, 3, 4), w(directions, 12)
    return row(f"LSTM {name}", x(4, 3, 5), *weights, lengths, *state, outputs=3, hidden_size=4, **attributes)


def gru(name, directions=1, lengths="", **attributes):
    weights = w(directions, 12, 5), w(directions, 12, 4), w(directions, 24)
    return row(
        f"GRU {name}", x(4, 3, 5), *weights, lengths, x(directions, 3, 4), outputs=2, hidden_size=4, **attributes
    )


def bert(name, mask="", *rest, outputs=1, **attributes):
    return row(
        f"ms.Attention {name}", x(2, 5, 8), w(8, 24), w(24), mask, *rest, outputs=outputs, num_heads=2, **attributes
    )


def spoilt(cache, lengths):
    """The cache with NaN in each sequence's rows from its length on."""
    return np.where(np.arange(cache.shape[2])[:, None] < np.reshape(lengths, (-1, 1, 1, 1)), cache, np.float32("nan"))


def grouped(name, batch, length, held, filled, total, *rest, packed=False, **attributes):
    """GroupQueryAttention with a cache of `held` places, of which `filled` are in use afterwards."""
    new = (
        (x(batch, length, 128), "", "")
        if packed
        else (x(batch, length, 64), x(batch, length, 32), x(batch, length, 32))
    )
    in_use = np.arange(held)[:, None] < np.reshape(filled, (-1, 1, 1, 1)) - length
    past = (Live(noise(batch, 2, held, 16, seed=seed) * in_use) for seed in range(2))
    counts = i32(*(count - 1 for count in filled)), np.int32(total)
    attributes |= {"outputs": 3, "num_heads": 4, "kv_num_heads": 2}
    return row(f"ms.GroupQueryAttention {name}", *new, *past, *counts, *rest, **attributes)


ANGLES = w(16, 8, scale=0.7), w(16, 8, scale=0.7)
REGIONS = (
    Live([[0.5, 1, 7, 6.5], [-2, -1.5, 4, 3], [3, 2, 12.5, 11], [4, 4, 4.5, 4.25]], np.float32),
    Live([0, 1, 1, 0]),
)
PLACES = [[1, 0, -1], [0, -2, 1]]

# fmt: off
LINEAR = [
    row("Gemm plain", x(3, 5), w(5, 4), w(4)),
    row("Gemm transposed", x(5, 3), w(4, 5), w(1, 4), transA=1, transB=1),
    row("Gemm scaled", x(3, 5), x(5, 4), x(3, 4), alpha=0.5, beta=-2.0),
    row("Gemm column bias", x(4, 5), w(5, 4), w(4, 1)),
    row("Gemm scalar bias", x(3, 5), w(5, 4), w()),
    row("Gemm live bias", x(3, 5), w(5, 4), x(4)),
    row("Gemm no bias", x(1, 5), w(4, 5), transB=1),
    row("MatMul rank 6", x(2, 1, 3, 2, 3, 4), x(2, 1, 2, 4, 5)),
    row("MatMul rank 5 by matrix", x(2, 2, 3, 3, 4), w(4, 5)),
    row("MatMul both broadcast", x(2, 1, 3, 4), x(1, 3, 4, 5)),
    row("MatMul int32", ints(-99, 99, 2, 3, 4, dtype=np.int32), ints(-99, 99, 4, 5, dtype=np.int32)),
    row("MatMul empty", x(3, 0), x(0, 4)),
    row("ms.FusedMatMul", x(2, 4, 3), x(2, 5, 4), transA=1, transB=1, alpha=0.5),
    row("ms.FusedGemm", x(3, 5), w(5, 4), w(4), activation="LeakyRelu", activation_alpha=0.2),
    row("ms.Inverse", Live([[[0, 2, 1], [1, 0, 0.5], [3, 1, 0]], [[2, 0, 0], [0, 0, 1], [0, 4, 1]]], np.float32)),
    row("Det singular", Live([[[1, 2, 3], [2, 4, 6], [0, 1, 1]], [[0, 2, 1], [1, 0, 0.5], [3, 1, 0]]], np.float32)),
    row("Einsum attention", x(2, 3, 4, 5), x(2, 6, 4, 5), equation="bqhd,bkhd->bhqk"),
    row("Einsum three terms", x(3, 4), w(4, 5), x(5, 2), equation="ij, jk, kl"),
    row("Einsum ellipsis", x(2, 1, 3, 4), x(1, 3, 4, 2), equation="...ij,...jk->...ki"),
    row("Einsum outer", x(3), x(4, 2), equation="i,jk->jik"),
    row("Einsum trace", x(3, 2, 3), equation="iji->j"),
]

IMAGES = [
    row("Conv 1d", x(2, 4, 11), w(6, 2, 3), w(6), group=2, strides=[2], pads=[2, 1], dilations=[2]),
    row("Conv 3d", x(1, 2, 5, 6, 4), w(3, 2, 2, 3, 3), w(3), strides=[2, 1, 1], pads=[1, 0, 1, 0, 1, 1]),
    row("Conv depthwise", x(1, 4, 7, 7), w(4, 1, 3, 3), w(4), group=4, auto_pad="SAME_LOWER", strides=[2, 2]),
    row("Conv channel multiplier", x(1, 3, 6, 6), w(6, 1, 3, 3), group=3),
    row("Conv live weights", x(2, 3, 6, 6), x(4, 3, 3, 3), x(4)),
    row("Conv wide padding", x(1, 3, 4, 4), w(4, 3, 1, 2), w(4), pads=[2, 3, 1, 2]),
    row("Conv dilated and strided", x(1, 3, 12, 12), w(4, 3, 3, 3), w(4), dilations=[2, 3], strides=[2, 2]),
    row("ConvTranspose grouped", x(1, 4, 5, 5), w(4, 3, 3, 3), w(6), group=2, strides=[2, 2], pads=[1, 0, 0, 1]),
    row("ConvTranspose depthwise", x(1, 4, 5, 5), w(4, 1, 4, 4), group=4, strides=[2, 2], pads=[1, 1, 1, 1]),
    row("ConvTranspose dilated", x(1, 2, 4, 5), w(2, 3, 3, 2), w(3), dilations=[2, 3], strides=[3, 2],
        output_padding=[1, 1]),
    row("ConvTranspose sparse", x(2, 2, 4, 4), w(2, 3, 1, 2), w(3), strides=[3, 3]),
    row("ConvTranspose 3d", x(1, 2, 3, 3, 4), w(2, 2, 2, 3, 3), w(2), strides=[2, 2, 1], pads=[0, 1, 1, 1, 0, 1]),
    row("ms.FusedConv", x(1, 3, 6, 6), w(4, 3, 3, 3), w(4), activation="Clip", activation_params=[0.0, 0.5]),
    row("AveragePool uneven", x(1, 8, 9, 9), kernel_shape=[3, 3], pads=[0, 2, 1, 0], strides=[2, 2], ceil_mode=1),
    row("MaxPool uneven", x(1, 8, 9, 9, low=-3), kernel_shape=[3, 4], pads=[0, 2, 1, 0], strides=[2, 3], ceil_mode=1),
    row("Resize nearest by 2", x(1, 4, 5, 6), "", [1.0, 1.0, 2.0, 2.0], mode="nearest"),
    row("Resize linear 3d", x(1, 2, 3, 4, 5), "", "", [1, 2, 5, 6, 4], mode="linear"),
    row("Resize linear 1d", x(2, 3, 7), "", [1.0, 1.0, 2.5], mode="linear"),
    row("Upsample", x(1, 2, 3, 4), [1.0, 1.0, 2.0, 1.5], mode="linear", opset=9),
    row("RoiAlign", x(2, 3, 9, 10), *REGIONS, output_height=2, output_width=3, sampling_ratio=2),
    row("RoiAlign adaptive", x(2, 3, 9, 10), *REGIONS, output_height=3, output_width=2),
    row("RoiAlign old", x(2, 3, 9, 10), *REGIONS, output_height=2, output_width=2, spatial_scale=0.5, opset=10),
    row("RoiAlign max", x(2, 3, 9, 10), *REGIONS, output_height=2, output_width=2, sampling_ratio=2, mode="max"),
    row("MaxRoiPool", x(2, 3, 8, 9), [[0.0, 1, 1, 12, 9], [1, 10, 8, 30, 20]], pooled_shape=[2, 3], spatial_scale=0.5),
    row("GridSample large", x(1, 2, 60, 50, scale=0.01, low=1), x(1, 4, 5, 2, scale=0.5), padding_mode="border"),
    row("GridSample cubic mirror", x(2, 2, 4, 5), x(2, 3, 4, 2), mode="cubic", padding_mode="reflection"),
    row("GridSample corner mirror", x(2, 2, 4, 5), x(2, 3, 4, 2), padding_mode="reflection", align_corners=1),
    row("DeformConv", x(2, 4, 6, 5), w(6, 2, 2, 3), x(2, 24, 3, 5), w(6), x(2, 12, 3, 5), group=2, offset_group=2,
        strides=[2, 1], pads=[0, 1, 0, 1]),
    row("DFT real", x(2, 12, 1), onesided=1),
    row("DFT inverse padded", x(5, 3, 2), np.int64(8), np.int64(0), inverse=1),
    row("DFT to real", x(2, 5, 2), inverse=1, onesided=1),
    row("STFT", x(2, 50, 1), np.int64(7), w(16), np.int64(16)),
]

INDEXING = [
    row("Gather negative", x(4, 5, 3), Live(PLACES), axis=1),
    row("Gather scalar", x(4, 5, 3), Live(-2), axis=1),
    row("Gather rank 7", x(2, 3, 2, 3), ints(-3, 3, 2, 1, 2, 2), axis=1),
    row("Gather int64", ints(-10**9, 10**9, 4, 5), Live(PLACES)),
    row("Gather bool", ints(0, 2, 4, 5, dtype=bool), Live(PLACES)),
    row("GatherElements rank 6", x(2, 2, 3, 2, 2, 2), ints(-3, 3, 2, 1, 4, 2, 2, 2), axis=2),
    row("GatherND", x(3, 4, 5), Live([[[0, -1]], [[-3, 2]]])),
    row("GatherND elements", x(3, 4), [[0, -1], [-3, 2]]),
    row("GatherND batched", x(2, 4, 5), Live([[[1], [-1]], [[0], [2]]]), batch_dims=1),
    row("GatherND int32", ints(-9999, 9999, 3, 4, 2, dtype=np.int32), Live([[2], [-3]])),
    row("ScatterElements", x(3, 3), Live(PLACES), x(2, 3)),
    row("ScatterElements constant", x(2, 5), PLACES, x(2, 3), axis=-1),
    row("ScatterElements int64", ints(-9999, 9999, 3, 3), Live(PLACES), ints(-9999, 9999, 2, 3)),
    row("ScatterElements rank 6", x(2, 1, 2, 3, 2, 2), ints(-3, 3, 2, 1, 2, 1, 2, 2), x(2, 1, 2, 1, 2, 2), axis=3),
    *(row(f"ScatterElements {how}", x(2, 4), Live([[1, 1, -3], [0, 3, 0]]), x(2, 3), axis=1,
        reduction=how) for how in ("add", "mul", "max", "min")),
    row("ScatterND", x(4, 3, 2), Live([[-1], [1]]), x(2, 3, 2)),
    row("ScatterND elements", x(4, 3), [[[0, -1], [2, 1]]], x(1, 2)),
    row("ScatterND int64", ints(-9999, 9999, 4, 3), Live([[2], [0]]), ints(-9999, 9999, 2, 3)),
    row("ScatterND rank 6", x(3, 2, 2, 1, 2, 2), Live([[2, -1], [0, 0]]), x(2, 2, 1, 2, 2)),
    *(row(f"ScatterND {how}", x(4, 3), Live([[1], [-3], [2]]), x(3, 3), reduction=how) for how in ("add", "mul", "max",
        "min")),
    row("Transpose rank 8", x(2, 3, 2, 2, 3, 2, 2, 2), perm=[7, 0, 5, 2, 4, 6, 1, 3]),
    row("Slice rank 6", x(2, 3, 4, 2, 3, 4), [2, 1, -1], [0, 9, -9], [1, 2, 5], [-1, 2, -2]),
    row("Pad rank 6", x(2, 3, 2, 2, 3, 2), [1, 0, 0, 1, 0, 0, 0, 2, 0, 0, -1, 1], 1.5),
    row("Pad reflect batch", x(3, 4, 3), [2, 1, 0, 1, 0, 2], mode="reflect"),
    row("Tile rank 6", x(2, 1, 2, 2, 1, 3), [1, 2, 1, 2, 3, 1]),
    row("Concat rank 7", x(2, 1, 2, 2, 2, 3, 2), x(2, 1, 2, 3, 2, 3, 2), axis=3),
    row("Add rank 7", x(2, 1, 2, 1, 2, 1, 3), x(1, 2, 1, 3, 1, 2, 3)),
    row("ReduceMean rank 6", x(2, 3, 2, 3, 2, 3), [0, 2, 5], keepdims=0),
    row("Softmax rank 6", x(2, 3, 2, 3, 2, 3), axis=2),
    row("TopK among equals", ints(0, 3, 2, 40, dtype=np.float32), [7], outputs=2),
    row("TopK smallest among equals", ints(0, 3, 40, 2, dtype=np.int32), [7], outputs=2, axis=0, largest=0),
    row("CumSum int64", ints(-9999, 9999, 3, 40), np.int64(1)),
    row("ReduceSum int64", ints(-9999, 9999, 3, 40), [1]),
    row("ReduceMax int32", ints(-10**8, 10**8, 3, 40, dtype=np.int32), [1]),
    row("ArgMax int64", ints(50000, 50400, 3, 9), axis=1),
    row("Div int32", ints(-10**8, 10**8, 40, dtype=np.int32), ints(-999, -1, 40, dtype=np.int32)),
    row("Mod int64", ints(-10**8, 10**8, 40), ints(1, 999, 40)),
    row("Mul int8 wraps", ints(-128, 128, 40, dtype=np.int8), ints(-128, 128, 40, dtype=np.int8)),
    row("Equal large int64", Live([100000001, 5]), Live([100000000, 5])),
    row("Where int64", ints(0, 2, 3, 1, dtype=bool), ints(-10**9, 10**9, 3, 4), np.int64(123456789)),
    row("BitwiseXor int32", ints(-2**31, 2**31, 20, dtype=np.int32), ints(-2**31, 2**31, 20, dtype=np.int32)),
    row("Cast truncates", Live([-2.75, -0.5, 0.5, 1.5, 2.75, 100.25], np.float32), to=7),
    row("Cast to bool", Live([-2.75, -0.25, 0, 0.25, 256], np.float32), to=9),
    row("Cast integers to bool", Live([-1, 0, 1, 256, 65536]), to=9),
]

RECURRENT = [
    lstm("peepholes"),
    lstm("both ways", 2, i32(4, 1, 3), direction="bidirectional"),
    lstm("clipped", clip=0.5, input_forget=1),
    lstm("activations", activations=["HardSigmoid", "LeakyRelu", "Softsign"], activation_alpha=[0.3, 0.1],
        activation_beta=[0.4]),
    gru("reset first", 1, i32(2, 4, 0), direction="reverse"),
    gru("linear first", 2, direction="bidirectional", linear_before_reset=1, clip=1.0),
    row("RNN", x(4, 3, 5), w(2, 4, 5), w(2, 4, 4), w(2, 8), i32(4, 2, 3), outputs=2, hidden_size=4,
        direction="bidirectional", activations=["Relu", "Tanh"]),
]

TRANSFORMERS = [
    bert("plain"),
    bert("lengths", i32(5, 2)),
    bert("ends and starts", i32(5, 4, 2, 0)),
    bert("flags", i32([1, 1, 0, 1, 0], [0, 1, 1, 1, 1]), "", x(1, 2, 5, 5), scale=0.3),
    bert("flags for each query", ints(0, 9, 2, 5, 5, dtype=np.int32), mask_filter_value=-50.0),
    bert("causal with past", "", x(2, 2, 2, 3, 4), outputs=2, unidirectional=1),
    row("ms.Attention narrow values", x(2, 5, 8), w(8, 20), w(20), num_heads=2, qkv_hidden_sizes=[8, 8, 4]),
    row("ms.MultiHeadAttention", x(2, 3, 8), x(2, 5, 8), x(2, 5, 12), w(28), i32(5, 3), x(2, 1, 3, 5), num_heads=2),
    row("ms.MultiHeadAttention causal with past", x(2, 3, 8), x(2, 3, 8), x(2, 3, 8), "", "", "", x(2, 2, 4, 4),
        x(2, 2, 4, 4), outputs=3, num_heads=2, unidirectional=1),
    row("ms.MultiHeadAttention cached cross", x(2, 1, 8), x(2, 2, 5, 4), x(2, 2, 5, 4), w(24), num_heads=2),
    grouped("prompt", 2, 5, 0, [5, 5], 5),
    grouped("next token", 1, 1, 6, [7], 7, *ANGLES, do_rotary=1),
    grouped("later prompt", 1, 3, 4, [7], 7, *ANGLES, packed=True, do_rotary=1, rotary_interleaved=1),
    grouped("ragged", 2, 1, 6, [7, 4], 7, *ANGLES, do_rotary=1),
    grouped("roomy cache", 2, 1, 12, [7, 4], 7),
    grouped("prompt in roomy cache", 1, 4, 12, [4], 4),
    grouped("window", 1, 4, 5, [9], 9, local_window_size=3, softcap=2.0, scale=0.4),
    grouped("positions and bias", 1, 2, 5, [7], 7, *ANGLES, Live([[9, 3]]), x(1, 4, 2, 7), do_rotary=1),
    grouped("sinks", 1, 2, 5, [7], 7, "", "", "", "", w(4)),
    grouped("smooth", 1, 2, 5, [7], 7, smooth_softmax=1),
    row("ms.RotaryEmbedding", x(2, 3, 32), ints(0, 16, 2, 3), *ANGLES),
    row("ms.RotaryEmbedding from an offset", x(2, 2, 3, 16), Live([4]), *ANGLES, interleaved=1),
    row("ms.RotaryEmbedding in part", x(2, 3, 48), ints(0, 16, 2, 3), *ANGLES, num_heads=2, rotary_embedding_dim=16),
    row("ms.LinearAttention", x(1, 3, 16), x(1, 3, 8, scale=0.4), x(1, 3, 6), x(1, 2, 4, 3),
        x(1, 3, 2, low=-1, scale=0.2), x(1, 3, 2), outputs=2, q_num_heads=4, kv_num_heads=2),
    row("ms.CausalConvWithState", x(2, 4, 5), w(4, 1, 3), w(4), x(2, 4, 2), outputs=2, activation="silu"),
    row("ms.SkipLayerNormalization", x(2, 3, 8), x(2, 3, 8), w(8), w(8), w(8), outputs=4),
    row("ms.SkipSimplifiedLayerNormalization", x(2, 3, 8), x(1, 3, 8), w(8)),
    row("SimplifiedLayerNormalization", x(2, 3, 8), w(8)),
    row("ms.EmbedLayerNormalization", ints(0, 9, 2, 4, dtype=np.int32), ints(0, 2, 2, 4, dtype=np.int32), w(9, 8),
        w(6, 8), w(2, 8), w(8), w(8), i32([1, 1, 1, 0], [1, 1, 0, 0]), outputs=3),
    row("ms.BiasGelu", x(2, 3, 8), w(8)),
    row("ms.FastGelu", x(2, 3, 8), w(8)),
    row("ms.QuickGelu", x(2, 3, 8)),
]

# Corners of the specifications.
CORNERS = [
    row("Gemm small alpha", x(4, 64, scale=120), x(4, 64, scale=120), alpha=0.125, transB=1),
    row("Gemm small alpha and weights", x(4, 64, scale=120), w(64, 4, scale=120), w(4, scale=999), alpha=-0.1),
    row("Gemm tiny alpha", x(4, 64, scale=3000), w(64, 4, scale=3000), alpha=-1e-5),
    row("Gemm tiny alpha and small weights", x(4, 64, scale=3000), w(64, 4, scale=0.01), alpha=1e-4),
    row("ms.FusedMatMul small alpha", x(2, 4, 64, scale=120), x(64, 4, scale=120), alpha=0.125),
    row("Mean large", x(9, low=40000, scale=999), x(9, low=40000, scale=999), x(1, low=30000)),
    row("MeanVarianceNormalization large", x(2, 3, 4, 4, scale=900)),
    row("GlobalLpPool large", x(1, 3, 4, 4, scale=900), p=3),
    row("LpPool large", x(1, 3, 5, 5, scale=900), kernel_shape=[2, 3]),
    row("LpNormalization large", x(2, 40, scale=9000), p=1),
    row("ReduceLogSum large", x(2, 40, low=9000, scale=999), [1]),
    row("AveragePool dilated and large", x(1, 2, 9, low=40000, scale=999), kernel_shape=[3], dilations=[2]),
    row("LayerNormalization large statistics", x(2, 16, scale=900), w(16), w(16), outputs=3),
    row("ArgMax of nothing", x(0, 0), axis=1),
    row("LRN of nothing", x(1, 0, 2, 2), size=3),
    row("BatchNormalization far from zero", ints(994, 1007, 2, 3, 8, dtype=np.float32), [0.7, 1.3, 1.9], w(3),
        [1000.0] * 3, [9.0] * 3),
    row("BatchNormalization live", x(2, 3, 8), x(3), x(3), x(3), x(3, low=2, scale=0.2)),
    row("Celu negative", x(16), alpha=-2.0),
    row("Celu steep", Live([-3, -0.004, 0, 0.5, 9], np.float32), alpha=0.005),
    row("Elu negative", x(16), alpha=-2.0),
    row("Selu negative", x(16), alpha=-2.0, gamma=-0.5),
    row("LeakyRelu negative", x(16), alpha=-2.0),
    row("LeakyRelu steep", x(16), alpha=3.0),
    row("HardSigmoid falling", x(16), alpha=-0.7, beta=-0.1),
    row("ThresholdedRelu negative", x(16), alpha=-0.5),
    row("Shrink negative", Live([-2, -0.5, 0, 0.5, 2], np.float32), lambd=-1.0, bias=0.25),
    row("Clip crossed", x(16), 0.5, -0.5),
    row("Clip from below", x(16), 0.0),
    row("Clip from above", x(16), "", x()),
    row("Pow odd and even", Live([-1, -1, -1, -2, -0.5, 3], np.float32), Live([2049, 2**24 + 1, 4098, 3, -3, 0])),
    row("Pow large constant", Live([-1, 1], np.float32), np.int64(2**24 + 1)),
    row("Acosh", Live([1, 1.25, 30, 5000, 60000], np.float32)),
    row("ms.MultiHeadAttention lengths and totals", x(2, 3, 8), x(2, 5, 8), x(2, 5, 8), "", i32(5, 2, 0, 3, 6, 0, 5, 7),
        num_heads=2),
    row("ms.MultiHeadAttention only a past", x(1, 2, 8), x(1, 0, 8), x(1, 0, 8), "", "", "", x(1, 2, 4, 4),
        x(1, 2, 4, 4), outputs=3, num_heads=2),
    bert("one flag", i32([0], [1])),
    row("ms.RotaryEmbedding wide tables", x(2, 3, 32), ints(0, 16, 2, 3), *ANGLES, num_heads=2, rotary_embedding_dim=8),
    row("Attention unused keys hold NaN", x(2, 2, 3, 8), Live(spoilt(noise(2, 2, 6, 8), [6, 4])), x(2, 2, 6, 8), "", "",
        "", Live([6, 4]), is_causal=1, opset=24),
    row("Attention hidden row", x(1, 2, 2, 8), x(1, 2, 3, 8), x(1, 2, 3, 8), Live([[0, 0, 0], [1, 0, 1]], bool),
        opset=24),
    grouped("more positions than tokens", 2, 1, 6, [7, 4], 7, *ANGLES, Live([[9, 3], [5, 1]]), do_rotary=1),
    grouped("hidden by the bias", 1, 2, 1, [3], 3, "", "", "", Live([[[[-np.inf] * 3, [0, -np.inf, 1]]]], np.float32)),
]

# Each of these is wrong, crashes or does not compile when HTP gets it as it is.
HTP_FAULTS = [
    row("Exp far below", Live([-60000, -3350, -342, -91, -20, 0, 1], np.float32)),
    row("Softplus far out", Live([-147, -100, 0, 116], np.float32)),
    row("LogSoftmax far apart", Live([[-300, 0], [0, 120]], np.float32)),
    row("LogSoftmax of one", x(3, 1)),
    row("Atan far out", Live([-60000, 1, 41800], np.float32)),
    row("Mish far below", Live([-2000, -1.5, 0.5], np.float32)),
    row("Div by much", Live([60000, 5, 9000], np.float32), Live([30000, 4, -18000], np.float32)),
    row("Div by a large constant", x(9, scale=9000), 1e6),
    row("Mul by a large constant", x(9, scale=0.1), 1e5),
    row("IsInf", Live([-np.inf, -60000, 0, 60000, np.inf], np.float32)),
    row("Pad at the ends", x(2, 8, 9, 7), [0, 0, 0, 0, 0, 0, 1, 1]),
    row("Pad every axis", x(8, 9, 2, 33), [1, 1, 4, 0, 0, 4, 1, 1]),
    row("Pad edge", x(8, 9, 2, 8), [0, 0, 4, 2, 0, 0, 0, 2], mode="edge"),
    row("Gather inner int32", ints(-999, 999, 2, 33, 8, dtype=np.int32), ints(0, 33, 36), axis=1),
    row("Gather inner", x(2, 33, 8), ints(0, 33, 36), axis=1),
    row("Gather rank 5", x(9, 2, 3, 2), ints(0, 2, 2, 2), axis=1),
    row("GatherElements rank 5", x(8, 8, 3, 2, 5), ints(0, 3, 8, 8, 1, 2, 5), axis=2),
    row("PRelu live", x(3, 2, 9), x(3, 2, 9)),
    row("MaxPool narrow", x(1, 8, 16, 6), kernel_shape=[3, 1], strides=[2, 2]),
    row("MaxPool padded in front", x(2, 3, 14, 7, low=-2), kernel_shape=[2, 2], strides=[2, 2], pads=[0, 1, 0, 0]),
    row("AveragePool sparse", x(1, 3, 12, 5), kernel_shape=[3, 3], strides=[4, 4], pads=[1] * 4, count_include_pad=1),
    row("Conv depthwise dilated", x(1, 3, 8, 16), w(3, 1, 3, 3), group=3, strides=[2, 2], dilations=[2, 1]),
    row("ReduceSum beyond floats", ints(-2**26, 2**26, 9, 9, dtype=np.int32), [1]),
    row("ArgMax beyond floats", ints(2**30, 2**30 + 99, 9, 9, dtype=np.int32)),
    row("ArgMin int32", ints(-9, 9, 9, 9, dtype=np.int32), axis=1),
    row("ReduceMean int32", ints(-999, 999, 4, 7, dtype=np.int32), [1]),
    row("ReduceProd", x(3, 7, 2, low=1, scale=0.2), [0, 1]),
    row("Pow int32", Live([2, -3, 1, -1, 7, 0], np.int32), Live([30, 7, 99, 41, 0, 5], np.int32)),
]
# fmt: on

ROWS = HTP_FAULTS + LINEAR + IMAGES + INDEXING + RECURRENT + TRANSFORMERS + CORNERS
