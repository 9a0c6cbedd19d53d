"""The graphs of npu_sweep.py: each family of operators, and the blocks that models are made of, at real sizes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    """A graph in ONNX's text format, whose result is `y`. The first statement declares the inputs.

    A constant that is a tuple stands for random weights of that shape, a list for int64 values, and a float for itself.
    """

    text: str
    constants: dict[str, object]

    def build(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        """The model, and inputs for it. Integer inputs are indices below 16, and an input named `p` is positive."""
        random = np.random.default_rng(0)
        inputs, *body = self.text.split(";")
        statements = "\n".join(body)
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 21]> g ({inputs}) => (y) {{ {statements} }}'
        )
        for number, node in enumerate(model.graph.node):
            node.name = f"{node.op_type}{number}"
        for name, value in self.constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(_constant(value, random), name))
        feed = {}
        for port in model.graph.input:
            shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
            low, high = (0, 16) if dtype.kind == "i" else (0.1, 2) if port.name == "p" else (-1, 1)
            feed[port.name] = random.uniform(low, high, shape).astype(dtype)
        model.graph.output[0].ClearField("type")
        return onnx.shape_inference.infer_shapes(model, strict_mode=True), feed


def _constant(value: object, random: np.random.Generator) -> np.ndarray:
    if isinstance(value, tuple):
        depth = value[0] if len(value) == 2 else np.prod(value[1:]) if len(value) > 2 else 4
        return (random.uniform(-1.7, 1.7, value) / np.sqrt(depth)).astype(np.float32)
    array = np.asarray(value)
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int64)


def layer(text: str, **constants: object) -> Layer:
    return Layer(text, constants)


def floats(*shape: int, name: str = "x") -> str:
    return f"float[{','.join(map(str, shape))}] {name}"


IMAGE, TOKENS = floats(1, 64, 56, 56), floats(1, 128, 768)
SAME = "pads=[1,1,1,1]"


def between_layers(body: str, before: int = 64, after: int = 64, side: int = 56, **constants: object) -> Layer:
    """`body` makes `z` of `a`, as it would inside a network: after one convolution and before another."""
    text = f"{floats(1, 32, side, side)}; a = Conv(x, w0, b0); {body}; y = Conv(z, w9, b9)"
    return layer(text, w0=(before, 32, 1, 1), b0=(before,), w9=(32, after, 1, 1), b9=(32,), **constants)


def elementwise() -> Iterator[tuple[str, Layer]]:
    unary = "Relu Sigmoid Tanh Gelu HardSwish HardSigmoid LeakyRelu Elu Softplus Abs Neg Exp Sin Floor Round Sign Atan"
    for op in unary.split():
        yield op.lower(), between_layers(f"z = {op}(a)")
    for op in ("Relu", "Sigmoid", "Tanh", "Gelu"):
        yield f"{op.lower()}-tokens", layer(f"{TOKENS}; y = {op}(x)")
    for op in ("Sqrt", "Log", "Reciprocal"):
        yield op.lower(), layer(f"{floats(1, 128, 768, name='p')}; y = {op}(p)")
    for op in ("Add", "Sub", "Mul", "Div", "Max"):
        yield op.lower(), layer(f"{IMAGE}, {floats(1, 64, 56, 56, name='p')}; y = {op}(x, p)")
    yield "add-row", layer(f"{TOKENS}; y = Add(x, b)", b=(768,))
    yield "mul-column", layer(f"{TOKENS}, {floats(1, 128, 1, name='p')}; y = Mul(x, p)")
    yield "pow", layer(f"{floats(1, 128, 768, name='p')}; y = Pow(p, e)", e=1.5)
    yield "square", layer(f"{TOKENS}; y = Pow(x, e)", e=2.0)
    yield "clip", between_layers("z = Clip(a, low, high)", low=-0.5, high=0.5)
    yield "prelu", between_layers("z = PRelu(a, s)", s=(64, 1, 1))
    yield "swish", between_layers("s = Sigmoid(a); z = Mul(a, s)")
    yield "mish", between_layers("s = Softplus(a); t = Tanh(s); z = Mul(a, t)")
    yield "where", layer(f"{TOKENS}, {floats(1, 128, 768, name='v')}; c = Greater(x, v); y = Where(c, x, v)")


def convolutions() -> Iterator[tuple[str, Layer]]:
    def conv(x: Shape, w: Shape, attributes: str = "", op: str = "Conv", outputs: int = 0) -> Layer:
        return layer(f"{floats(*x)}; y = {op}<{attributes}>(x, w, b)".replace("<>", ""), w=w, b=(outputs or w[0],))

    def inner(w: Shape, attributes: str, side: int = 56, groups: int = 1) -> Layer:
        body = f"z = Conv<group={groups},{attributes}>(a, w, b)"
        return between_layers(body, w[1] * groups, w[0], side, w=w, b=(w[0],))

    yield "conv-3x3", conv((1, 64, 56, 56), (64, 64, 3, 3), SAME)
    yield "conv-1x1", conv((1, 256, 28, 28), (512, 256, 1, 1))
    yield "conv-small-image", conv((1, 512, 7, 7), (512, 512, 3, 3), SAME)
    yield "conv-batch", conv((4, 64, 28, 28), (64, 64, 3, 3), SAME)
    yield "conv-no-bias", layer(f"{IMAGE}; y = Conv<{SAME}>(x, w)", w=(64, 64, 3, 3))
    yield "conv-strided", inner((128, 64, 3, 3), f"{SAME},strides=[2,2]")
    yield "conv-dilated", inner((64, 64, 3, 3), "pads=[6,6,6,6],dilations=[6,6]")
    yield "conv-1x7", inner((128, 128, 1, 7), "pads=[0,3,0,3]", 17)
    yield "conv-grouped", inner((128, 4, 3, 3), SAME, groups=32)
    yield "depthwise", inner((96, 1, 3, 3), SAME, groups=96)
    yield "depthwise-5x5-strided", inner((96, 1, 5, 5), "pads=[2,2,2,2],strides=[2,2]", groups=96)
    yield "depthwise-7x7", inner((96, 1, 7, 7), "pads=[3,3,3,3]", groups=96)
    yield "stem-7x7", conv((1, 3, 224, 224), (64, 3, 7, 7), "pads=[3,3,3,3],strides=[2,2]")
    yield "stem-odd", conv((1, 3, 299, 299), (32, 3, 3, 3), "strides=[2,2]")
    yield "stem-unstrided", conv((1, 3, 256, 256), (32, 3, 3, 3), SAME)
    yield "stem-grey", conv((1, 1, 32, 320), (64, 1, 3, 3), SAME)
    yield "patches-4", conv((1, 3, 224, 224), (96, 3, 4, 4), "strides=[4,4]")
    yield "patches-16", conv((1, 3, 224, 224), (384, 3, 16, 16), "strides=[16,16]")
    yield "conv-to-picture", conv((1, 32, 128, 128), (3, 32, 3, 3), SAME)
    yield "conv-1d", conv((1, 256, 400), (256, 256, 3), "pads=[1,1]")
    yield "conv-1d-short", conv((1, 192, 48), (192, 192, 5), "pads=[2,2]")
    yield "conv-1d-dilated", conv((1, 64, 2048), (64, 64, 7), "pads=[15,15],dilations=[5]")
    yield "conv-1d-depthwise", conv((1, 256, 400), (256, 1, 31), "pads=[15,15],group=256")
    yield "conv-1d-waveform", conv((1, 1, 16000), (128, 1, 10), "strides=[5]")
    yield "conv-3d", conv((1, 32, 8, 28, 28), (32, 32, 3, 3, 3), "pads=[1,1,1,1,1,1]")
    yield "conv-3d-strided", conv((1, 64, 8, 28, 28), (128, 64, 3, 3, 3), "pads=[1,1,1,1,1,1],strides=[2,2,2]")
    yield "conv-3d-in-time", conv((1, 64, 8, 28, 28), (64, 64, 3, 1, 1), "pads=[1,0,0,1,0,0]")
    yield "transposed-2x2", conv((1, 128, 28, 28), (128, 64, 2, 2), "strides=[2,2]", "ConvTranspose", 64)
    yield "transposed-4x4", conv((1, 128, 28, 28), (128, 64, 4, 4), f"strides=[2,2],{SAME}", "ConvTranspose", 64)
    padded = f"strides=[2,2],{SAME},output_padding=[1,1]"
    yield "transposed-3x3", conv((1, 128, 28, 28), (128, 64, 3, 3), padded, "ConvTranspose", 64)
    yield "transposed-1d", conv((1, 256, 100), (256, 128, 16), "strides=[8],pads=[4,4]", "ConvTranspose", 128)


def products() -> Iterator[tuple[str, Layer]]:
    for name, rows in (("one-row", (1,)), ("rows", (16,)), ("tokens", (1, 128)), ("odd", (1, 77)), ("batch", (4, 64))):
        x = floats(*rows, 768)
        yield f"linear-{name}", layer(f"{x}; m = MatMul(x, w); y = Add(m, b)", w=(768, 768), b=(768,))
        yield f"linears-{name}", layer(f"{x}; m = MatMul(x, w); y = MatMul(m, v)", w=(768, 1024), v=(1024, 768))
    yield "gemm", layer(f"{floats(1, 2048)}; y = Gemm<transB=1>(x, w, b)", w=(1000, 2048), b=(1000,))
    yield "gemm-rows", layer(f"{floats(256, 512)}; y = Gemm<transB=1>(x, w, b)", w=(512, 512), b=(512,))
    yield "matmul", layer(f"{floats(256, 512)}, {floats(512, 256, name='v')}; y = MatMul(x, v)")
    yield "matmul-heads", layer(f"{floats(1, 12, 128, 64)}, {floats(1, 12, 64, 128, name='v')}; y = MatMul(x, v)")
    yield (
        "einsum",
        layer(f'{floats(8, 100, 64)}, {floats(8, 200, 64, name="v")}; y = Einsum<equation="bqd,bkd->bqk">(x, v)'),
    )


def recurrent() -> Iterator[tuple[str, Layer]]:
    def cell(op: str, gates: int, x: Shape, width: int, attributes: str = "", sides: int = 1) -> Layer:
        text = f"{floats(*x)}; y = {op}<hidden_size={width}{attributes}>(x, w, r, b)"
        random = np.random.default_rng(1)
        sizes = {"w": (gates * width, x[2]), "r": (gates * width, width), "b": (2 * gates * width,)}
        return layer(text, **{name: random.uniform(-0.1, 0.1, (sides, *size)) for name, size in sizes.items()})

    yield "lstm", cell("LSTM", 4, (16, 1, 128), 256)
    yield "lstm-one-step", cell("LSTM", 4, (1, 1, 128), 128)
    yield "lstm-batch", cell("LSTM", 4, (16, 8, 128), 128)
    yield "lstm-both-ways", cell("LSTM", 4, (40, 1, 96), 48, ',direction="bidirectional"', 2)
    yield "gru", cell("GRU", 3, (16, 1, 128), 256, ",linear_before_reset=1")
    yield "gru-reset-first", cell("GRU", 3, (16, 1, 128), 128)


def pools_and_resizes() -> Iterator[tuple[str, Layer]]:
    for name, node in {
        "max-pool": f"MaxPool<kernel_shape=[3,3],strides=[2,2],{SAME}>",
        "max-pool-5x5": "MaxPool<kernel_shape=[5,5],pads=[2,2,2,2]>",
        "max-pool-ceil": "MaxPool<kernel_shape=[3,3],strides=[2,2],ceil_mode=1>",
        "average-pool": "AveragePool<kernel_shape=[2,2],strides=[2,2]>",
        "average-pool-3x3": f"AveragePool<kernel_shape=[3,3],{SAME}>",
        "average-pool-counted": f"AveragePool<kernel_shape=[3,3],{SAME},count_include_pad=1>",
        "average-pool-strided": f"AveragePool<kernel_shape=[3,3],{SAME},strides=[2,2]>",
        "global-average": "GlobalAveragePool",
        "global-max": "GlobalMaxPool",
        "space-to-depth": "SpaceToDepth<blocksize=2>",
    }.items():
        yield name, between_layers(f"z = {node}(a)", after=256 if "depth" in name else 64)
    yield "depth-to-space", between_layers('z = DepthToSpace<blocksize=2,mode="CRD">(a)', 128, 32)
    yield "max-pool-1d", layer(f"{floats(1, 128, 1024)}; y = MaxPool<kernel_shape=[3],strides=[3]>(x)")
    yield "max-pool-3d", layer(f"{floats(1, 32, 8, 28, 28)}; y = MaxPool<kernel_shape=[2,2,2],strides=[2,2,2]>(x)")
    for name, attributes, scale in (
        ("nearest", 'mode="nearest",nearest_mode="floor",coordinate_transformation_mode="asymmetric"', 2.0),
        ("nearest-rounded", 'mode="nearest"', 1.5),
        ("linear", 'mode="linear"', 2.0),
        ("linear-corners", 'mode="linear",coordinate_transformation_mode="align_corners"', 4.0),
        ("linear-down", 'mode="linear"', 0.5),
        ("cubic", 'mode="cubic"', 2.0),
    ):
        yield f"resize-{name}", between_layers(f"z = Resize<{attributes}>(a, , s)", side=32, s=[1, 1, scale, scale])
    grid = floats(1, 64, 64, 2, name="g")
    yield "grid-sample", layer(f"{floats(1, 32, 64, 64)}, {grid}; y = GridSample(x, g)")
    border = 'mode="nearest",padding_mode="border",align_corners=1'
    yield "grid-sample-nearest", layer(f"{floats(1, 32, 64, 64)}, {grid}; y = GridSample<{border}>(x, g)")


def norms_and_reductions() -> Iterator[tuple[str, Layer]]:
    yield "layer-norm", layer(f"{TOKENS}; y = LayerNormalization(x, g, b)", g=(768,), b=(768,))
    yield "instance-norm", between_layers("z = InstanceNormalization(a, g, b)", g=(64,), b=(64,))
    yield "instance-norm-1d", layer(f"{floats(1, 256, 400)}; y = InstanceNormalization(x, g, b)", g=(256,), b=(256,))
    yield "group-norm", between_layers("z = GroupNormalization<num_groups=8>(a, g, b)", g=(64,), b=(64,))
    moments = {"g": (64,), "b": (64,), "m": (64,), "v": np.linspace(0.5, 2, 64)}
    yield "batch-norm", between_layers("r = Relu(a); z = BatchNormalization(r, g, b, m, v)", 64, 64, 56, **moments)
    yield "lrn", layer(f"{IMAGE}; y = LRN<size=5>(x)")
    yield "l2-norm", layer(f"{TOKENS}; y = LpNormalization(x)")
    yield "l2-norm-channels", between_layers("z = LpNormalization<axis=1>(a)")
    yield "softmax", layer(f"{floats(1, 12, 128, 128)}; y = Softmax(x)")
    yield "softmax-classes", layer(f"{floats(1, 1000)}; y = Softmax(x)")
    yield "softmax-channels", between_layers("z = Softmax<axis=1>(a)")
    yield "log-softmax", layer(f"{floats(1, 100, 1024)}; y = LogSoftmax(x)")
    for op in ("Mean", "Sum", "Max", "L2"):
        yield f"reduce-{op.lower()}", layer(f"{TOKENS}; y = Reduce{op}(x, axes)", axes=[2])
    yield "mean-of-tokens", layer(f"{TOKENS}; y = ReduceMean(x, axes)", axes=[1])
    yield "mean-of-row", layer(f"{floats(1, 256, 1, 192)}; y = ReduceMean(x, axes)", axes=[2, 3])
    yield "mean-of-channels", between_layers("m = ReduceMean(a, axes); z = Sub(a, m)", axes=[1])
    yield "arg-max", layer(f"{floats(1, 21, 128, 128)}; y = ArgMax<axis=1>(x)")
    yield "arg-max-last", layer(f"{floats(1, 40, 4096)}; y = ArgMax<axis=2>(x)")
    yield "top-k", layer(f"{floats(1, 8400)}; y, i = TopK(x, k)", k=[100])
    yield "cumulative-sum", layer(f"{floats(1, 128, 256)}; y = CumSum(x, axis)", axis=1)


def movement() -> Iterator[tuple[str, Layer]]:
    yield "transpose", layer(f"{TOKENS}; y = Transpose<perm=[0,2,1]>(x)")
    yield "transpose-heads", layer(f"{floats(1, 128, 12, 64)}; y = Transpose<perm=[0,2,1,3]>(x)")
    yield "concat", between_layers("r = Relu(a); z = Concat<axis=1>(a, r)", after=128)
    yield "concat-tokens", layer(f"{TOKENS}, {floats(1, 1, 768, name='v')}; y = Concat<axis=1>(v, x)")
    yield "split", between_layers("l, r = Split<axis=1,num_outputs=2>(a); z = Mul(l, r)", 128)
    yield "slice-strided", between_layers("z = Slice(a, s, e, axes, by)", s=[0, 1], e=[56, 56], axes=[2, 3], by=[2, 2])
    for mode in ("constant", "reflect", "edge"):
        yield (
            f"pad-{mode}",
            between_layers(
                f'p = Pad<mode="{mode}">(a, by); z = Conv(p, w)', by=[0, 0, 1, 1, 0, 0, 1, 1], w=(64, 64, 3, 3)
            ),
        )
    yield "pad-row", layer(f"{floats(1, 64, 1000)}; y = Pad(x, by)", by=[0, 0, 0, 0, 0, 24])
    yield "tile", layer(f"{floats(1, 64, 256)}; y = Tile(x, by)", by=[1, 4, 1])
    yield "expand", layer(f"{floats(1, 1, 768)}; y = Expand(x, to)", to=[1, 128, 768])
    yield "lookup", layer("int64[1,128] i; y = Gather(table, i)", table=(8000, 384))
    yield "gather-rows", layer(f"{floats(1, 1000, 256)}, int64[100] i; y = Gather<axis=1>(x, i)")
    yield "gather-elements", layer(f"{floats(1, 1000, 64)}, int64[1,100,64] i; y = GatherElements<axis=1>(x, i)")
    yield "gather-nd", layer(f"{floats(32, 32, 128)}, int64[200,2] i; y = GatherND(x, i)")
    yield "scatter-nd", layer(f"{floats(256, 256)}, int64[1,1] i, {floats(1, 256, name='v')}; y = ScatterND(x, i, v)")


def attention(batch: int, queries: int, keys: int, heads: int, width: int, masked: bool = False) -> Layer:
    """Four projections with biases, as PyTorch exports them. Keys of another length are a second input."""
    inputs, source = floats(batch, queries, width), "x" if keys == queries else "c"
    inputs += f", {floats(batch, keys, width, name='c')}" * (source == "c")
    inputs += f", {floats(batch, 1, 1, keys, name='mask')}" * masked
    body = [inputs]
    for name, read, order in (("q", "x", "0,2,1,3"), ("k", source, "0,2,3,1"), ("v", source, "0,2,1,3")):
        body.append(f"{name}0 = MatMul({read}, w{name}); {name}1 = Add({name}0, b{name})")
        body.append(f"{name}2 = Reshape({name}1, apart); {name} = Transpose<perm=[{order}]>({name}2)")
    body.append("s0 = MatMul(q, k); s1 = Mul(s0, factor)")
    body.append("s2 = Add(s1, mask); s = Softmax(s2)" if masked else "s = Softmax(s1)")
    body.append("o0 = MatMul(s, v); o1 = Transpose<perm=[0,2,1,3]>(o0); o2 = Reshape(o1, joined)")
    body.append("o3 = MatMul(o2, wo); y = Add(o3, bo)")
    weights = {f"w{name}": (width, width) for name in "qkvo"} | {f"b{name}": (width,) for name in "qkvo"}
    shapes = {"apart": [batch, -1, heads, width // heads], "joined": [batch, queries, width]}
    return layer(";".join(body), factor=(width // heads) ** -0.5, **weights, **shapes)


def blocks() -> Iterator[tuple[str, Layer]]:
    yield "attention", attention(1, 128, 128, 12, 384, masked=True)
    yield "attention-short", attention(1, 20, 20, 8, 512)
    yield "attention-odd", attention(1, 197, 197, 6, 384)
    yield "attention-long", attention(1, 1024, 1024, 4, 256)
    yield "attention-batch", attention(4, 64, 64, 8, 256, masked=True)
    yield "attention-windows", attention(64, 49, 49, 3, 96)
    yield "attention-cross", attention(1, 100, 600, 8, 256)
    yield "attention-one-query", attention(1, 1, 500, 6, 384)
    mlp = "n = LayerNormalization({}, g, b); u0 = MatMul(n, wu); u1 = Add(u0, bu); u = Gelu(u1);"
    mlp += "d0 = MatMul(u, wd); d = Add(d0, bd)"

    def mlp_weights(width: int) -> dict[str, Shape]:
        sizes = {"wu": (width, 4 * width), "bu": (4 * width,), "wd": (4 * width, width)}
        return sizes | dict.fromkeys(("g", "b", "bd"), (width,))

    yield "feed-forward", layer(f"{floats(1, 197, 384)}; {mlp.format('x')}; y = Add(x, d)", **mlp_weights(384))
    gated = "g = MatMul(x, wg); s = Sigmoid(g); a = Mul(g, s); u = MatMul(x, wu); m = Mul(a, u); y = MatMul(m, wd)"
    for name, count in (("swiglu", 128), ("swiglu-one-token", 1)):
        yield name, layer(f"{floats(1, count, 576)}; {gated}", wg=(576, 1536), wu=(576, 1536), wd=(1536, 576))
    halves = "l, r = Split<axis=3,num_outputs=2>(x); n = Neg(r); t = Concat<axis=3>(n, l)"
    rotated = f"{floats(1, 8, 128, 64)}; {halves}; a = Mul(x, cos); b = Mul(t, sin); y = Add(a, b)"
    yield "rotary", layer(rotated, cos=(128, 64), sin=(128, 64))
    yield "convnext", between_layers(
        "c = Conv<group=192,pads=[3,3,3,3]>(a, w, bw); t = Transpose<perm=[0,2,3,1]>(c);"
        f"{mlp.format('t')}; s = Mul(d, gain); back = Transpose<perm=[0,3,1,2]>(s); z = Add(a, back)",
        192, 192, 28, w=(192, 1, 7, 7), bw=(192,), gain=(192,), **mlp_weights(192),
    )  # fmt: skip
    yield "bottleneck", between_layers(
        f"c = Conv(a, w1); r = Relu(c); d = Conv<{SAME}>(r, w2); s = Relu(d);"
        "e = Conv(s, w3); t = Add(e, a); z = Relu(t)",
        512, 512, 28, w1=(128, 512, 1, 1), w2=(128, 128, 3, 3), w3=(512, 128, 1, 1),
    )  # fmt: skip
    yield "squeeze-excite", between_layers(
        "m = GlobalAveragePool(a); c = Conv(m, w1, b1); r = Relu(c);"
        "e = Conv(r, w2, b2); g = Sigmoid(e); z = Mul(a, g)",
        240, 240, 28, w1=(16, 240, 1, 1), b1=(16,), w2=(240, 16, 1, 1), b2=(240,),
    )  # fmt: skip
    yield "channel-shuffle", between_layers(
        "s = Reshape(a, apart); t = Transpose<perm=[0,2,1,3,4]>(s); z = Reshape(t, joined)",
        116, 116, 28, apart=[1, 2, 58, 28, 28], joined=[1, 116, 28, 28],
    )  # fmt: skip
    yield "u-net", between_layers(
        f"m = MaxPool<kernel_shape=[2,2],strides=[2,2]>(a); c = Conv<{SAME}>(m, w1); r = Relu(c);"
        f"u = ConvTranspose<strides=[2,2]>(r, w2); j = Concat<axis=1>(a, u); d = Conv<{SAME}>(j, w3); z = Relu(d)",
        32, 32, 128, w1=(64, 32, 3, 3), w2=(64, 32, 2, 2), w3=(32, 64, 3, 3),
    )  # fmt: skip
    yield (
        "super-resolution",
        layer(
            f'{floats(1, 32, 96, 96)}; c = Conv<{SAME}>(x, w); y = DepthToSpace<blocksize=4,mode="CRD">(c)',
            w=(48, 32, 3, 3),
        ),
    )
    yield "detector-head", layer(
        f"{floats(1, 64, 40, 40)}; c = Conv(x, w); r = Reshape(c, bins); t = Transpose<perm=[0,2,1,3]>(r);"
        "s = Softmax<axis=1>(t); y = Conv(s, ramp)",
        w=(64, 64, 1, 1), bins=[1, 4, 16, 1600], ramp=np.arange(16.0).reshape(1, 16, 1, 1),
    )  # fmt: skip
    yield (
        "segmentation-head",
        layer(
            f'{floats(1, 128, 32, 32)}; c = Conv(x, w); y = Resize<mode="linear">(c, , s)',
            w=(21, 128, 1, 1),
            s=[1, 1, 8.0, 8],
        ),
    )
    yield (
        "text-head",
        layer(f"{floats(1, 40, 120)}; m = MatMul(x, w); a = Add(m, b); y = Softmax(a)", w=(120, 6625), b=(6625,)),
    )
    yield "gated-conv-1d", layer(
        f"{floats(1, 192, 300)}; c = Conv<pads=[2,2]>(x, w); l, r = Split<axis=1,num_outputs=2>(c); t = Tanh(l);"
        "s = Sigmoid(r); m = Mul(t, s); o = Conv(m, v); y = Add(x, o)",
        w=(384, 192, 5), v=(192, 192, 1),
    )  # fmt: skip


FAMILIES = (elementwise, convolutions, products, recurrent, pools_and_resizes, norms_and_reductions, movement, blocks)
LAYERS = {name: graph for family in FAMILIES for name, graph in family()}
